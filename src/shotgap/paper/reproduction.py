"""The result of `reproduce`."""

from dataclasses import dataclass
from datetime import timedelta

from shotgap.paper.claims import Claim, judge
from shotgap.paper.results import Results
from shotgap.paper.tables import tables
from shotgap.report.blocks import Block, Table
from shotgap.report.document import Document
from shotgap.storage.documents import Json


@dataclass(frozen=True, kw_only=True, repr=False)
class Reproduction(Document):
    """`remaining` is the work that is left after a dry run, and None after a real one."""

    settings: Json
    cells: list[Json]
    differences: list[Json]
    claims: list[Claim]
    remaining: list[Json] | None

    def blocks(self) -> list[Block]:
        if self.remaining is None:
            return paper_blocks(vars(self))
        rows = [[item["name"], str(timedelta(seconds=round(item["seconds"])))] for item in self.remaining]
        total = timedelta(seconds=round(sum(item["seconds"] for item in self.remaining)))
        return [Table("Work left", ["cell", "estimate"], rows), f"About {total} in all, on this machine."]


def paper_blocks(document: Json) -> list[Block]:
    results = Results(document)
    claims = [[claim.claim, claim.verdict, claim.evidence] for claim in judge(results)]
    return [*tables(results), Table("The paper's claims", ["claim", "verdict", "evidence"], claims)]
