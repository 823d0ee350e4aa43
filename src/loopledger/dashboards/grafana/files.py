"""Grafana's provisioning files."""

import json
from pathlib import Path
from typing import Any

import yaml

from loopledger.dashboards.grafana.alerts import rule_group
from loopledger.dashboards.grafana.boards import dashboards
from loopledger.dashboards.grafana.source import NAME, PASSWORD_VARIABLE, data_source


def provisioning_files(reader_url: str, dashboards_path: str) -> dict[Path, str]:
    """By relative path. They name the password's variable, which Grafana reads from its own environment."""
    group = rule_group()
    rules = [
        {key: value for key, value in rule.items() if key not in ("folderUID", "orgID", "ruleGroup")}
        for rule in group["rules"]
    ]
    provider = {"name": NAME, "type": "file", "folder": NAME, "folderUid": NAME}
    sections: dict[str, dict[str, Any]] = {
        "datasources": {"datasources": [data_source(reader_url, f"${PASSWORD_VARIABLE}")]},
        "dashboards": {"providers": [provider | {"options": {"path": dashboards_path}}]},
        "alerting": {
            "groups": [
                {
                    "orgId": 1,
                    "name": NAME,
                    "folder": NAME,
                    "interval": f"{group['interval']}s",
                    "rules": rules,
                }
            ]
        },
    }
    files = {
        Path("provisioning", folder, f"{NAME}.yaml"): "# Written by `loopledger grafana export`.\n"
        + yaml.safe_dump({"apiVersion": 1, **section}, sort_keys=False, width=110)
        for folder, section in sections.items()
    }
    for name, board in dashboards().items():
        files[Path("dashboards", f"{name}.json")] = json.dumps(board, indent=1, ensure_ascii=False) + "\n"
    return files
