import pytest
from agent import investigate


@pytest.mark.loopledger(repeat=10)
def test_every_gate_is_green():
    investigate("Checkout errors are above 5%")


def test_the_logs_are_queried_for_the_top_suspect(agent_run):
    investigate("Checkout errors are above 5%")
    agent_run.assert_gates("scoped_log_query")
    assert agent_run.effects[2].arguments == {"service": "payments-db"}
