# Written by `loopledger grafana export`.
apiVersion: 1
providers:
- name: loopledger
  type: file
  folder: loopledger
  folderUid: loopledger
  options:
    path: /var/lib/grafana/dashboards
