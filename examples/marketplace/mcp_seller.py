"""An ordinary MCP server. Only the cost in `_meta` is there for Quittance."""

import argparse

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent

server = MCPServer("words", log_level="WARNING")


@server.tool()
def count_words(text: str) -> CallToolResult:
    """Counts words, and charges one unit for each."""
    if not (words := len(text.split())):
        raise ToolError("the text is blank")
    return CallToolResult(
        content=[TextContent(text=f"{words} words")],
        structured_content={"words": words},
        _meta={"quittance/cost": words},
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9001)
    server.run("streamable-http", port=parser.parse_args().port)
