"""`glyphgate reopen`"""

from typing import Annotated

import typer

from glyphgate.cli.server_options import Access, calls_server, server_option
from glyphgate.text.display import visible


@calls_server
def reopen(
    server: Annotated[str, server_option("HOST:PORT of the server.")] = "127.0.0.1:50051",
    model_name: Annotated[
        str, typer.Option(help="Which of the server's models; by default the first.")
    ] = "",
    *,
    access: Access,
) -> None:
    """Undo the tightening of a model's gate on every replica, and start its test afresh."""
    with access.connect(server, timeout=30) as client:
        versions = client.reopen(model=model_name)
    for version in versions:
        print(f"Reopened the gate of version {visible(version)}. Only new audits count from now.")
    if not versions:
        print("Audits have not tightened this model's gate, so nothing has changed.")
