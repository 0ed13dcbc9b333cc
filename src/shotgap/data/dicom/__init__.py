"""DICOM files, through pydicom. Their headers are private: no value of one leaves this package."""
