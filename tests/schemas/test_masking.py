import base64
import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopledger.schemas.errors import UsageError
from loopledger.schemas.events import Event
from loopledger.schemas.masking import Masker

BODY = "Zq7Lm2Xw9Rt4Vb8Nc3Kd6Hf1Js5Pg0YaUe2Io7Wx"
LOGIN = base64.b64encode(b"admin:hunter2").decode()
# Built from parts, so that no scanner takes this file for a leak.
SECRETS = [
    *(
        (prefix + BODY, BODY)
        for prefix in ("sk-", "sk-ant-api03-", "sk-proj-", "xoxb-1234-", "glpat-", "AIza")
    ),
    *((prefix + BODY, BODY) for prefix in ("ghp_", "github_pat_", "hf_", "npm_", "sk_live_", "glsa_")),
    *((f"Authorization: {word} {BODY}", BODY) for word in ("Bearer", "bearer", "BEARER")),
    ("AKIA" + BODY[:16].upper(), BODY[:16].upper()),
    (f"aws_secret_access_key = {BODY}", BODY),
    (f"Authorization: Basic {LOGIN}", LOGIN),
    (f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{BODY}", BODY),
    ("postgres://app:hunter2@db:5432/x", "hunter2"),
    ("redis://:p@ss#hunter2@db/0", "hunter2"),
    ("-----BEGIN RSA PRIVATE" + f" KEY-----\n{BODY}+/\n{BODY}==\n-----END RSA PRIVATE KEY-----", BODY),
    ("-----BEGIN PRIVATE" + f" KEY-----\r\n{BODY}", BODY),
]


def event(**fields):
    base = {"type": "step_finished", "run_id": "r-2027", "iteration_id": "i", "time": "2027-01-04T10:00:00Z"}
    return json.dumps({**base, "seq": 2027, "step_id": "2027", "stage": "s", **fields}).encode()


@pytest.mark.parametrize(("text", "secret"), SECRETS)
def test_a_credential_is_masked_wherever_it_stands(text, secret):
    masker = Masker()
    places = [text, f"key:\n{text}\nnext", f"é{text}", {text: 1}, json.dumps({"a": f"\t{text}"}), [[text]]]
    lines = [event(output=place) for place in places] + [event(labels={"k": text}), event(error=text)]
    lines.append(event(output=text).replace(b"/", b"\\/"))
    masked = masker.mask(b"\n".join([event(), *lines, b""]))
    assert secret.encode() not in masked
    assert len(msgspec.json.Decoder(Event).decode_lines(masked)) == len(lines) + 1
    assert masked == b"\n".join([event(), *map(masker.mask, lines), b""])
    assert masker.mask(masked) is masked
    plain = masker.mask_text(f"before {text}\n{{after")
    assert secret not in plain
    assert plain.count("\n") == text.count("\n") + 1
    assert plain.startswith("before ")
    assert plain.endswith("{after")


@pytest.mark.parametrize("text", [text for text, _ in SECRETS])
def test_the_shortcut_for_a_single_line_misses_nothing_that_a_batch_would_mask(text):
    masker, padding = Masker(), " " * 20_000
    for end in range(len(text) + 1):
        assert masker.mask_text(padding + text[:end]) == padding + masker.mask_text(text[:end])


@pytest.mark.parametrize(
    "text",
    [
        "task-12345678901234567890123456789012",
        "disk-usage-is-above-ninety-percent-on-node-7",
        "sk-learn-pipeline-with-many-steps",
        "Basic understanding of the Bearer authentication scheme",
        "the bearer of bad news",
        "http://localhost:8080?email=a@b.example",
        "http://localhost:8080\nmail a@b.example",
        "ssh://git@host:22/repo",
        "ASIAPACIFIC hf_hub_download_with_retries npm_config_registry_override",
        "-----BEGIN CERTIFICATE-----\nMIIB" + BODY,
    ],
)
def test_ordinary_text_is_returned_as_it_came(text):
    line = event(output=text)
    assert Masker().mask(line) is line


def test_a_named_field_is_masked_at_any_depth_and_inside_json_text():
    output = {
        "a": [{"Password": {"x": 7}}],
        "b": '{"password": ["hunter2"]}',
        "c": "got {'password': 'hunter2'}",
    }
    masked = json.loads(Masker(fields=["password"]).mask(event(output=output)))["output"]
    assert masked == {
        "a": [{"Password": "[masked]"}],
        "b": '{"password":"[masked]"}',
        "c": "got {'password': '[masked]'}",
    }


def test_a_field_is_masked_in_a_torn_line():
    assert b"hunter" not in Masker(fields=["password"]).mask(b'{"password": "hunter')


def test_the_users_rules_leave_the_envelope_alone():
    masker = Masker([r"\d{4}", "step"], ["run_id", "seq", "usage", "labels", "status"])
    line = event(output=["pin 1234", 1234, 2**70], usage={"input_tokens": 1234}, status="ok")
    assert json.loads(masker.mask(line)) == {
        **json.loads(line),
        "output": ["pin [masked]", "[masked]", 2**70],
    }


@pytest.mark.parametrize(("pattern", "text"), [(r"^\d+$", "123"), (r"Zoë \w+", "Zoë Ash"), (r"a\sb", "a\nb")])
def test_a_pattern_sees_the_decoded_string(pattern, text):
    assert json.loads(Masker([pattern]).mask(event(output=text)))["output"] == "[masked]"


def test_ids_that_hold_credentials_stay_distinct():
    ids = {json.loads(Masker().mask(event(run_id=f"sk-{BODY}{n}")))["run_id"] for n in range(3)}
    assert len(ids) == 3
    assert BODY not in str(ids)


def test_a_bad_pattern_is_named():
    with pytest.raises(UsageError, match=r"'\(a' is not valid"):
        Masker(["(a"])


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    "unit",
    ["sk-", "sk-a-", "eyJ", "-eyJ", "://a:", "://@", "Bearer ", "-", "_", "\\", "AIza", "hf_", f"sk-{BODY} "],
)
def test_repetition_does_not_stall_it(unit):
    data = (unit * (300_000 // len(unit)) + "@\n").encode()
    assert Masker(fields=["k"]).mask(data).count(b"\n") == 1


PIECES = st.sampled_from(
    [text for text, _ in SECRETS] + ['"', "\\", "\n", " ", "é", "\ud83d", "@", "n", "1234"]
)
TEXTS = st.lists(PIECES, max_size=5).map("".join)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.recursive(TEXTS, lambda inner: st.dictionaries(TEXTS, inner, max_size=2) | inner.map(json.dumps)))
def test_json_stays_valid_and_a_second_pass_changes_nothing(value):
    for masker in (Masker(), Masker([r"\b1234\b"], ["n"])):
        masked = masker.mask(event(output=value))
        assert json.loads(masked)["seq"] == 2027
        assert masker.mask(masked) == masked
