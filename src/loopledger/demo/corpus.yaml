# What the assistant knows. The incidents are made up, and come in pairs that are easy to confuse.

vocabulary:  # field, then term, to the phrases that mean it
  symptoms:
    timeouts: [time out, timing out, timeout]
    high_latency: [slow, latency, p99]
    error_spike: [error rate, 5xx, "503"]
    high_cpu: [cpu, load average]
    consumer_lag: [backlog, consumer lag, falling behind]
    restarts: [restart, crash]
    stale_reads: [stale, old value, out of date]
    lost_writes: [lost, missing, overwritten]
  affected_subsystems:
    database: [database, postgres, sql]
    cache: [cache, redis]
    api_gateway: [gateway, edge proxy]
    message_queue: [kafka, queue, topic]
  triggers:
    traffic_peak: [peak, traffic, rush]
    batch_job: [batch, nightly, backfill]
    deploy: [deploy, release, rollout]
    network_partition: [partition, network, packet loss]

incidents:
  pool-exhaustion:
    cause: The connection pool is too small for the load, so requests queue for a connection.
    match: Checkout saw timeouts and high latency during a traffic peak, while the database itself was nearly idle.
    explanation: Each request held its connection across a call to the payment provider.
    checks: [requests are waiting for a free connection, the number of open connections sits flat at its limit]
  rebalance-loop:
    cause: Consumers miss their poll deadline, so the group rebalances without end.
    match: Consumer lag grew on every shard of the message queue after a deploy, and no consumer had died.
    explanation: The new build took longer over one poll than the group allowed, and was expelled each time.
    checks: [the group's generation number keeps rising, one poll takes longer than the poll interval]
  cache-stampede:
    cause: Many keys expire together, and every caller recomputes them at once.
    match: High CPU and high latency came in waves after a deploy had emptied the cache.
    explanation: All keys were written in the same minute with the same lifetime, so they expired together again.
    checks: [the hit rate drops at regular intervals, many workers compute the same key at once]
  replica-lag:
    cause: Reads go to a replica that is behind the primary.
    match: Customers got stale reads from the database during a batch job, and reported them as lost writes.
    explanation: The replica applied changes on one thread, and a bulk update put it minutes behind.
    checks: [the primary returns the right value, the replica's replay delay is above one second]
  lock-contention:
    cause: A long transaction holds row locks that short ones need.
    match: High latency and some timeouts on the orders database began with a batch job, and ended with it.
    explanation: The job updated a million rows in one transaction.
    checks: [sessions are blocked on row locks, one transaction has been open for minutes]
  poison-message:
    cause: One malformed message kills each consumer that reads it.
    match: Consumer lag grew on one shard of the message queue, with restarts of its consumer every few seconds.
    explanation: The consumer failed before it committed, so it read the same message again when it came back.
    checks: [the committed offset is stuck at one value, every failure has the same stack trace]
  retry-storm:
    cause: Clients retry without backoff, and the retries keep the service overloaded.
    match: An error spike with timeouts at the API gateway outlasted the traffic peak that set it off.
    explanation: Three layers each tried three times, which turned one failed request into twenty-seven.
    checks: [one request id arrives many times, inbound calls far exceed the number of active users]
  split-brain:
    cause: Two nodes both act as primary.
    match: After a network partition the database showed lost writes, and stale reads in one zone.
    explanation: The old primary was never fenced, and went on taking writes after its successor was elected.
    checks: [two nodes report the primary role, the nodes' logs diverge after one position]

theory:
  queueing: Near full use of a shared resource, as at a traffic peak or under a batch job, waiting brings high latency and then timeouts.
  feedback: An error spike or high CPU can sustain itself, when failures or cache misses add to the load that caused them.
  ordered-logs: A message queue is read in order, so whatever stops a commit shows as consumer lag.
  replication: Copies of the same data can disagree, which a client sees as stale reads or lost writes.
