"""What Grafana and its ClickHouse plugin do to a query, and a strict mock of Grafana's API."""

import base64
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import quote

TOKEN = "made-up-token"
LOGIN = "admin:p@ss"
PLUGIN = "grafana-clickhouse-datasource"


def expand(sql, since, until, step=3600, variables=None):
    """Variables, as the browser fills them in, then macros, as the plugin does. Alerts get no variables."""

    def variable(match):
        value = variables[match[1]]
        return quote("{" + ",".join(value) + "}" if isinstance(value, list) else value, safe="")

    if variables is not None:
        sql = re.sub(r"\$\{(\w+):percentencode\}", variable, sql)
    start, end = (f"fromUnixTimestamp64Milli({int(moment.timestamp() * 1000)})" for moment in (since, until))
    for macro, expansion in {
        r"timeFilter_ms\((\w+)\)": rf"\1 >= {start} AND \1 <= {end}",
        r"timeInterval\((\w+)\)": rf"toStartOfInterval(toDateTime(\1), INTERVAL {step} second)",
        r"toTime\b": f"toDateTime({int(until.timestamp())})",
        r"interval_s\b": str(step),
    }.items():
        sql = re.sub(r"\$__" + macro, expansion, sql)
    assert "$" not in sql, "a variable or macro that is not known to be safe"
    return sql


class Refused(Exception):
    pass


def require(condition, status, message):
    if not condition:
        raise Refused(status, message)


class Grafana:
    """Serves under /grafana, as behind a proxy. What was installed is in its dicts, by uid."""

    def __init__(self):
        self.plugins = {PLUGIN}
        self.folders, self.sources, self.dashboards, self.groups = {}, {}, {}, {}
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
                try:
                    status, reply = 200, mock._answer(self.command, self.path, self.headers, body)
                except Refused as refusal:
                    status, reply = refusal.args[0], {"message": refusal.args[1]}
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            do_GET = do_POST = do_PUT = answer

            def log_message(self, *_):
                pass

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/grafana"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, method, path, headers, body):
        require(path.startswith("/grafana/api/"), 404, "Not found")
        known = f"Bearer {TOKEN}", f"Basic {base64.b64encode(LOGIN.encode()).decode()}"
        require(headers["Authorization"] in known, 401, "Unauthorized")
        require(
            body is None or headers["Content-Type"].startswith("application/json"), 400, "bad request data"
        )
        match method, *path.split("/")[3:]:
            case "GET", "plugins", plugin, "settings":
                require(plugin in self.plugins, 404, "Plugin not found")
                return {"id": plugin}
            case "GET", "folders", uid:
                require(uid in self.folders, 404, "folder not found")
                return self.folders[uid]
            case "POST", "folders":
                require(body["uid"] not in self.folders, 409, "a folder with the same uid already exists")
                self.folders[_uid(body)] = body
            case "GET", "datasources", "uid", uid:
                require(uid in self.sources, 404, "Data source not found")
                return {key: value for key, value in self.sources[uid].items() if key != "secureJsonData"}
            case "POST", "datasources":
                require(body["uid"] not in self.sources, 409, "data source with the same uid already exists")
                self._save_source(body)
            case "PUT", "datasources", "uid", uid:
                require(uid in self.sources, 404, "Data source not found")
                self._save_source({"secureJsonData": self.sources[uid].get("secureJsonData")} | body)
            case "POST", "dashboards", "db":
                self._save_dashboard(body)
            case "PUT", "v1", "provisioning", "folder", folder, "rule-groups", name:
                self._save_group(folder, name, body)
            case _:
                raise Refused(404, "Not found")
        return body

    def _save_source(self, body):
        require(body.get("name") and body.get("access") == "proxy", 400, "name and access are required")
        require(body.get("type") in self.plugins, 400, "unknown type")
        settings = body["jsonData"]
        require(settings["host"] and isinstance(settings["port"], int), 400, "invalid host or port")
        require(
            settings["protocol"] in ("native", "http") and "password" not in settings, 400, "invalid settings"
        )
        self.sources[_uid(body)] = body

    def _save_dashboard(self, body):
        board = body["dashboard"]
        require(body.get("folderUid") in self.folders, 400, "folder not found")
        require(board.get("title") and board.get("id") is None, 400, "no title, or an id that is not known")
        require(board["uid"] not in self.dashboards or body.get("overwrite"), 412, "version-mismatch")
        self.dashboards[_uid(board)] = board

    def _save_group(self, folder, name, body):
        require(folder in self.folders, 400, "folder does not exist")
        interval = body.get("interval")
        require(
            isinstance(interval, int) and interval % 10 == 0, 400, "interval must be a multiple of 10 seconds"
        )
        for key in ("uid", "title"):
            require(len({rule[key] for rule in body["rules"]}) == len(body["rules"]), 400, f"duplicate {key}")
        for rule in body["rules"]:
            _uid(rule)
            require((rule["folderUID"], rule["ruleGroup"]) == (folder, name), 400, "rule is in another group")
            references = [query["refId"] for query in rule["data"]]
            require(rule["condition"] in references, 400, "condition does not exist")
            require(re.fullmatch(r"\d+[smh]", rule["for"]), 400, "invalid duration")
            for query in rule["data"]:
                if query["datasourceUid"] == "__expr__":
                    require(query["model"]["expression"] in references, 400, "unable to find dependent node")
                else:
                    require(query["datasourceUid"] in self.sources, 400, "data source not found")
                    span = query["relativeTimeRange"]
                    require(span["from"] > span["to"], 400, "invalid relative time range")
        self.groups[folder, name] = body


def _uid(body):
    require(
        re.fullmatch(r"[\w-]{1,40}", body["uid"], re.ASCII), 400, "uid is too long or has illegal characters"
    )
    return body["uid"]
