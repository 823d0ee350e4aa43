# How the simulated users write. Some of it is beyond the assistant's vocabulary, as with real users.

openers: ["", "", "We have an incident.", "Paged ten minutes ago.", "Could you take a look?", "This is in production."]

facts:
  timeouts: [Requests are timing out., Calls time out after 30 s., We see a timeout on one call in five., Callers give up waiting.]
  high_latency: [Everything is slow., Latency has tripled., The p99 went from 80 ms to 4 s., Pages take ages to load.]
  error_spike: [The error rate jumped to 30%., We are returning 5xx., Half the calls get a 503., A third of the calls fail.]
  high_cpu: [CPU is at 100%., The load average is above 40., CPU comes and goes in waves., The hosts are running hot.]
  consumer_lag: [The backlog keeps growing., Consumer lag is at two million., The workers are falling behind., Orders are piling up unprocessed.]
  restarts: [One pod restarts all the time., A worker is in a crash loop., We count 200 restarts., One worker keeps dying.]
  stale_reads: [Users see stale data., A reload shows the old value., Balances are out of date., Edits take a while to show.]
  lost_writes: [Some updates were lost., Saved orders are missing., Changes get overwritten., Confirmed orders have vanished.]
  database: [It only hits calls that use the database., The traces point at Postgres., It is on the SQL path., The orders database is involved., It involves the main store.]
  cache: [The cache graphs look odd., Redis is in every trace., It hits pages that use the cache., Redis alerts fired too.]
  api_gateway: [It shows at the gateway., The edge proxy logs are full of it., The gateway alerts fired first., It shows at the front door.]
  message_queue: [It is on the Kafka side., The orders queue is affected., Only one topic is affected., Kafka itself looks healthy.]
  traffic_peak: [It began at the evening peak., Traffic doubled just before., It began with the lunch rush., It began when the sale opened.]
  batch_job: [A batch was running., It began with the nightly export., A backfill started at that time., Finance was closing the month.]
  deploy: [It began after a deploy., We shipped a release an hour ago., A rollout had just finished., We merged a change this morning.]
  network_partition: [There was a network blip., Two zones had a brief partition., We saw packet loss between zones., A switch was replaced.]

agree: ["Yes.", "Yes, it is.", "Yes, I see that.", "Yep, on every host.", "Yes, since about noon.", "Yeah, quite clearly."]
deny: ["No.", "No, it is not.", "No, I checked that.", "Nope, on no host.", "No, not since noon.", "No, clearly not."]
unsure: ["Hard to say.", "That dashboard is down.", "I have no access to that."]
asides: [Support is getting calls., I have ten minutes before the status update., The other region looks fine.]
