"""One public function for each command. Each loads, embeds, and calls the layers below."""
