#!/bin/sh
# Runs `treering hook claude` or `treering mcp` for the plugin, unless `treering setup` has added the same to Claude
# Code's settings. Without the command, it says how to get it.

PATH=$PATH:$HOME/.local/bin
missing='The Treering plugin needs the `treering` command, which is not on the PATH. Install it from the repository that the plugin came from, with `uv tool install git+URL`, and start a new session.'

# An MCP server without tools. One that just ended would be shown as failed.
serve_nothing() {
    while read -r request; do
        id=$(printf '%s\n' "$request" | sed -nE 's/.*"id": ?("[^"]*"|[0-9]+).*/\1/p')
        case $request in
        *'"initialize"'*) reply='"result":{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"treering","version":"0"}}' ;;
        *) reply='"error":{"code":-32601,"message":"Method not found"}' ;;
        esac
        [ -z "$id" ] || printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$reply"
    done
}

if [ "$1" = mcp ]; then
    # The server in the user's own list, and not one of a single project, which is indented further.
    if grep -Eqs '^( {4}|	{2})"treering": \{' "${CLAUDE_CONFIG_DIR:-$HOME}/.claude.json" || ! command -v treering >/dev/null; then
        serve_nothing
        exit 0
    fi
elif grep -Eqs "treering'? hook claude" "${CLAUDE_CONFIG_DIR:-$HOME/.claude}/settings.json"; then
    cat >/dev/null
    exit 0
elif ! command -v treering >/dev/null; then
    case $(cat) in *'"SessionStart"'*) printf '{"systemMessage":"%s"}\n' "$missing" ;; esac
    exit 0
fi
exec treering "$@"
