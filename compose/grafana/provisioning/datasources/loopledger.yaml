# Written by `loopledger grafana export`.
apiVersion: 1
datasources:
- name: loopledger
  uid: loopledger
  type: grafana-clickhouse-datasource
  access: proxy
  jsonData:
    host: clickhouse
    port: 8123
    protocol: http
    secure: false
    username: analyst
    defaultDatabase: loopledger
  secureJsonData:
    password: $CLICKHOUSE_ANALYST_PASSWORD
