import asyncio

import pytest

from loopledger.config.plugins import user_pack
from loopledger.evaluators import Effect, gate
from loopledger.schemas.errors import UsageError
from tests.support.docs import blocks

CALLS = [Effect("query", {"limit": 5})]


def returning(result):
    @gate
    def check(effects):
        """Two queries."""
        return result

    return check


def test_red_says_what_was_expected_and_what_was_called():
    assert returning(True)(CALLS).value == 1
    assert returning(None)(CALLS) is None
    assert returning(False)(CALLS).explanation == 'expected: Two queries; called query({"limit":5})'
    assert returning("expected more")([]).explanation == "expected more; called nothing"


@pytest.mark.parametrize("result", [1, "", [], CALLS])
def test_a_merely_truthy_or_falsy_result_is_no_verdict(result):
    with pytest.raises(ValueError, match="a gate returns"):
        returning(result)(CALLS)


def test_a_gate_cannot_ask_for_the_prompt():
    with pytest.raises(UsageError, match="a gate takes `effects`"):
        gate(lambda effects, input: True)


def test_an_async_gate_sees_only_its_scope():
    @gate(stage="mine", successful_only=True)
    async def only_b(effects):
        return [effect.tool for effect in effects] == ["b"]

    effects = [Effect("a"), Effect("b", stage="mine"), Effect("c", is_error=True, stage="mine")]
    assert asyncio.run(only_b(effects)).value == 1


def test_the_manuals_gate_works_and_an_edit_makes_a_new_version(tmp_path):
    def load(text):
        (tmp_path / "refunds.py").write_text(text)
        return user_pack("refunds.py", tmp_path).evaluators[0]

    (text,) = blocks("docs/gates.md", "python")
    check = load(text)
    refunds = [Effect("refund", {"amount": 300})] * 2
    assert check(refunds[:1]).value == 1
    assert "500 at most, not 600" in check(refunds).explanation
    assert load(text.replace("500", "5000")).version != check.version
