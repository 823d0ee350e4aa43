import click


@click.command("schema")
def command() -> None:
    """Print the JSON Schema of an event, for producers in other languages.

    \b
    Example:
      loopledger schema > events.schema.json
    """
    import msgspec

    from loopledger.cli.output import print_json
    from loopledger.schemas.events import Event

    dialect = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A loopledger event, version 1",
    }
    print_json(dialect | msgspec.json.schema(Event))
