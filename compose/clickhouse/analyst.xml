<!-- For analysts and Grafana. A view runs with its reader's rights, so the grant covers its tables too. -->
<clickhouse>
  <profiles>
    <analyst>
      <readonly>2</readonly> <!-- no writes; Grafana and the commands may still pass settings -->
      <max_execution_time>120</max_execution_time>
    </analyst>
  </profiles>
  <users>
    <analyst>
      <password from_env="CLICKHOUSE_ANALYST_PASSWORD"/>
      <networks><ip>::/0</ip></networks>
      <profile>analyst</profile>
      <grants><query>GRANT SELECT ON loopledger.*</query></grants>
    </analyst>
  </users>
</clickhouse>
