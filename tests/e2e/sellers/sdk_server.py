"""An MCP server of the official SDK: `python3 sdk_server.py json|events PORT`."""

import sys
from typing import Annotated, Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import CallToolResult
from pydantic import Field

server = MCPServer("tools")


@server.tool()
async def version(context: Context) -> str:
    await context.report_progress(1, 2)
    return str(context.protocol_version)


@server.tool()
def route(
    region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})],
) -> dict[str, Any]:
    """The SDK refuses the call unless the argument came as a header too."""
    return {"region": region, "id": 2**64 - 1}


@server.tool(structured_output=False)
def prose() -> str:
    return "no structure"


@server.tool()
def metered(context: Context) -> CallToolResult:
    meta: Any = context.request_context.meta
    return CallToolResult(
        content=[],
        structured_content={"held": meta["quittance/terms"]["amount_held"]},
        _meta={"quittance/cost": 3},
    )


@server.tool()
def broken() -> str:
    raise RuntimeError("out of order")


if __name__ == "__main__":
    form, port = sys.argv[1:]
    server.run("streamable-http", port=int(port), json_response=form == "json")
