"""The real programs: their pinned packages, and how each is pointed at the mock with its telemetry and updates off."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from treering.service.client.transport import Json

# Stands for the mock's address in the settings and variables below.
URL = "MOCK_URL"
# Stands for the path of the file that the model writes.
FILE = "MOCK_FILE"


class Program(NamedTuple):
    """How to install and run one agent."""

    package: str
    headless: tuple[str, ...]
    """The arguments before a prompt. They grant what the agent would otherwise ask its user for."""
    variables: dict[str, str]
    settings: Mapping[str, Json] = {}  # by their path in the home folder
    write: tuple[str, Json] | None = None
    """The call that makes it write a file."""


_CHAT = {"baseUrl": f"{URL}/v1", "api": "openai-completions", "apiKey": "mock"}

PROGRAMS = {
    "claude": Program(
        "@anthropic-ai/claude-code@2.1.358",
        ("-p",),
        {"ANTHROPIC_BASE_URL": URL, "ANTHROPIC_API_KEY": "mock", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
        write=("Write", {"file_path": FILE, "content": "cents = 1"}),
    ),
    "codex": Program(
        "@openai/codex@0.177.3",
        ("exec", "--dangerously-bypass-hook-trust"),
        {"CODEX_API_KEY": "mock"},
        {
            ".codex/config.toml": {
                "model": "mock",
                "model_provider": "mock",
                "check_for_update_on_startup": False,
                "model_providers": {"mock": {"name": "mock", "base_url": f"{URL}/v1", "wire_api": "responses"}},
                "analytics": {"enabled": False},
                "features": {"plugins": False, "apps": False},  # which it would fetch
            }
        },
    ),
    "copilot": Program(
        "@github/copilot@1.0.102",
        ("--allow-tool", "treering", "--allow-tool", "write", "-p"),
        {
            "COPILOT_PROVIDER_BASE_URL": f"{URL}/v1",
            "COPILOT_MODEL": "mock",
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
        },
        write=("create", {"path": FILE, "file_text": "cents = 1"}),
    ),
    "gemini": Program(
        "@google/gemini-cli@0.72.0",
        ("--skip-trust", "--approval-mode", "auto_edit", "-p"),
        {"GOOGLE_GEMINI_BASE_URL": URL, "GEMINI_API_KEY": "mock"},
        {
            ".gemini/settings.json": {
                "security": {"auth": {"selectedType": "gemini-api-key"}},
                "privacy": {"usageStatisticsEnabled": False},
                "general": {"enableAutoUpdateNotification": False},
            }
        },
        ("write_file", {"file_path": FILE, "content": "cents = 1"}),
    ),
    "openclaw": Program(
        "openclaw@2026.9.6",
        ("agent", "--message"),
        {"OPENCLAW_OFFLINE": "1", "OPENCLAW_NO_AUTO_UPDATE": "1", "OPENCLAW_DISABLE_BONJOUR": "1"},
        {
            ".openclaw/openclaw.json": {
                "models": {
                    "mode": "replace",
                    "catalogRefresh": {"enabled": False},
                    "providers": {"mock": _CHAT | {"models": [{"id": "mock", "name": "mock"}]}},
                },
                "update": {"checkOnStart": False},
                "telemetry": {"enabled": False},
                "logging": {"file": "~/openclaw.log"},
            }
        },
    ),
    "opencode": Program(
        "opencode-ai@1.19.5",
        ("run",),
        {
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
            "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "npm_config_offline": "true",  # it would install its plugins' types
        },
        {
            ".config/opencode/opencode.json": {
                "model": "mock/mock",
                "enabled_providers": ["mock"],
                "provider": {
                    "mock": {
                        "npm": "@ai-sdk/openai-compatible",
                        "options": {"baseURL": f"{URL}/v1", "apiKey": "mock"},
                        "models": {"mock": {}},
                    }
                },
            }
        },
        ("write", {"filePath": FILE, "content": "cents = 1"}),
    ),
    "pi": Program(
        "@earendil-works/pi-coding-agent@1.10.0",
        ("--print",),
        {"PI_OFFLINE": "1"},
        {
            ".pi/agent/models.json": {"providers": {"mock": _CHAT | {"models": [{"id": "mock"}]}}},
            ".pi/agent/settings.json": {"defaultProvider": "mock", "defaultModel": "mock"},
        },
        ("write", {"path": FILE, "content": "cents = 1"}),
    ),
}
