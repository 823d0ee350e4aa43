cases:
  - case_id: slow-checkout
    input: Checkout is slow in Zürich
    expected:
      ranked:
        theory: {pool-size: 1, slow-query: 0.5}
      terms:
        symptoms: [latency]
      effects:
        - tool: query_metrics
          arguments: {service: checkout}
  - case_id: "007"
    expected:
      ranked:
        theory: [disk-full]
