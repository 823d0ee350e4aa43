"""The dashboards and alerts as Grafana takes them: in provisioning files, or through its API."""
