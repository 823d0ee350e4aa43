from tests.support.scores import loop_evaluator, values


def scored(pack, *gold, **settings):
    return values(loop_evaluator("evidence_pack_checks", **settings)(pack, *gold))


def chunks(*roles):
    return [{"id": f"c{number}", "role": role} for number, role in enumerate(roles)]


def test_roles_and_budget():
    assert scored(chunks("evidence_for_match", "next_check_hint")) == {
        "pack_size": 2,
        "pack_within_budget": 1,
        "pack_roles_valid": 1,
        "pack_roles_filled": 2 / 5,
    }
    crowded = scored(chunks(*["alternative_context"] * 3), budget=2)
    assert (crowded["pack_within_budget"], crowded["pack_roles_valid"]) == (0, 0)


def test_roles_of_ones_own_are_a_fault_only_when_strict():
    assert "pack_roles_valid" not in scored(chunks("mine"))
    assert scored(chunks("mine"), strict=True)["pack_roles_valid"] == 0


def test_the_pack_is_blamed_only_for_what_was_retrieved_and_fits():
    ranked = {"t": ["c0", "lost"], "candidate_cards": ["card"]}
    expected = {"t": {"c0": 1, "lost": 1, "never retrieved": 1}, "candidate_cards": {"card": 1}}
    assert scored(chunks("r"), ranked, expected)["pack_kept_expected"] == 0.5
    assert scored(chunks("r"), ranked, expected, budget=1)["pack_kept_expected"] == 1
    assert "pack_kept_expected" not in scored(chunks("r"), {"t": ["other"]}, expected)
    assert "pack_kept_expected" not in scored([{"text": "no id"}, *chunks("r")], ranked, expected)
