"""The log as an auditor meets it, in files and in PostgreSQL, and what it survives."""

import csv
import hashlib
import http.client
import io
import itertools
import json
import os
import random
import shutil
import threading
import time
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from deployment import Deployment, eventually

KEY = "0123456789abcdef" * 4
ROUNDS = int(os.environ.get("MENSHEN_ROUNDS", "40"))
NOTE = """[tools.note]
needs = "orders:read"
risk = "low"
sensitive = true
args.text = { type = "string" }
run = { database = "shop", sql = "insert into notes values (:text) returning text" }"""


@pytest.fixture
def noting(idle):
    idle.sql("create table notes (text)")
    idle.edit("max = 60\n", "max = 1e9\n")
    idle.extend(NOTE)
    return idle


class Stored:
    """The lines of a log with one chain, to change behind Menshen's back."""

    def __init__(self, shop, postgres):
        self.url, self.postgres, self.file = (
            shop.variables.get("MENSHEN_STORE"),
            postgres,
            shop.state / "audit/current.jsonl",
        )
        self.lines = shop.run("audit", "list", "--json").splitlines()

    def write(self, lines):
        if not self.url:
            self.file.write_text("".join(f"{line}\n" for line in lines))
            return
        keys = ", ".join(
            f"line::json->>'{key}'"
            for key in ["kind", "user", "agent", "session", "tool", "decision", "request_id", "call"]
        )
        times = "(extract(epoch from (line::json->>'time')::timestamptz) * 1e6)::bigint"
        rows = f"json_array_elements_text($j${json.dumps(lines)}$j$) with ordinality as given (line, place)"
        first = json.loads(lines[0])["seq"] - 1 if lines else 0
        last = json.loads(lines[-1])["hash"] if lines else "0" * 64
        self.postgres.sql(
            self.url,
            f"""set search_path = menshen_log; delete from records; delete from chains;
            insert into records select 0, place + {first}, {times}, {keys}, line from {rows};
            insert into chains values (0, {first + len(lines)}, '{last}')""",
        )


def chained(records):
    """As anyone who can write the log could hash them."""
    lines, previous = [], "0" * 64
    for seq, record in enumerate(records, 1):
        fields = {name: value for name, value in record.items() if name != "hash"} | {
            "seq": seq,
            "prev": previous,
        }
        start = json.dumps(fields, separators=(",", ":"), ensure_ascii=False)[:-1]
        previous = hashlib.sha256(start.encode()).hexdigest()
        lines.append(f'{start},"hash":"{previous}"}}')
    return lines


def checkpoint(shop):
    (shop.root / "head.json").write_text(shop.run("audit", "checkpoint"))
    return "audit", "verify", "--checkpoint", str(shop.root / "head.json")


def test_a_checkpoint_shows_every_kind_of_tampering(idle, postgres):
    verify, log = checkpoint(idle), Stored(idle, postgres)
    lines, records = log.lines, [json.loads(line) for line in log.lines]
    assert chained(records) == lines and len(lines) >= 5
    for at in range(len(lines)):
        changed = [*records[:at], records[at] | {"user": "someone"}, *records[at + 1 :]]
        swapped = [*records[: at - 1], records[at], records[at - 1], *records[at + 1 :]] if at else changed
        plainly = [*lines[:at], lines[at].replace("user.add", "user.odd"), *lines[at + 1 :]]
        for tampered in (
            plainly,
            lines[:at] + lines[at + 1 :],
            lines[:at],
            *map(chained, (changed, swapped, records[:at] + records[at + 1 :])),
        ):
            log.write(tampered)
            idle.run(*verify, status=1)
    log.write([])
    assert "cut short or emptied" in idle.run(*verify, status=1)
    log.write(lines)
    idle.add("later", "customer")
    assert "agrees with 1 checkpoint" in idle.run(*verify)


@pytest.mark.store("postgres")
def test_a_column_that_would_hide_a_record_and_a_lost_chain_are_found(idle, postgres):
    url, verify = idle.variables["MENSHEN_STORE"], checkpoint(idle)
    for seq in 0, 1000:
        postgres.sql(
            url, f"insert into menshen_log.records (chain, seq, time_us, line) values (0, {seq}, 0, '')"
        )
        assert "inserted" in idle.run(*verify, status=1)
        postgres.sql(url, f"delete from menshen_log.records where seq = {seq}")
    postgres.sql(url, """update menshen_log.records set "user" = 'other' where seq = 2""")
    assert "at record 2" in idle.run("audit", "verify", status=1)
    postgres.sql(url, "delete from menshen_log.records; delete from menshen_log.chains")
    assert "emptied" in idle.run(*verify, status=1)


@pytest.mark.store("sqlite")
def test_a_checkpoint_verifies_with_the_public_key_alone(idle, tmp_path):
    verify, key = checkpoint(idle), idle.run("audit", "key")
    signed = json.loads(Path(verify[-1]).read_text())
    heads = "".join(f"{head['chain']} {head['seq']} {head['hash']}\n" for head in signed["heads"])
    text = f"menshen checkpoint 1\nhead\n{signed['signed_at']}\n{heads}"
    Ed25519PublicKey.from_public_bytes(bytes.fromhex(key)).verify(
        bytes.fromhex(signed["signature"]), text.encode()
    )

    auditor = Deployment(tmp_path / "auditor")
    auditor.variables["MENSHEN_AUDIT"] = str(shutil.copytree(idle.state / "audit", tmp_path / "copy"))
    auditor.run(*verify, "--key", key)
    assert not auditor.state.exists()
    assert "another key" in auditor.run(*checkpoint(auditor), "--key", key, status=1)
    signed["heads"][0]["seq"] -= 1
    Path(verify[-1]).write_text(json.dumps(signed))
    assert "altered" in idle.run(*verify, status=1)


def test_checkpoints_are_sent_on_a_schedule(idle):
    idle.extend(
        '[audit]\ncheckpoint_every = "1s"\n[hooks.vault]\non = "checkpoint"\ncommand = ["/bin/sh", "-c", "cat >> sent"]'
    )
    idle.start()
    eventually(lambda: (idle.root / "sent").exists() and (idle.root / "sent").read_text().count("\n") >= 2)
    idle.stop()
    assert "checkpoints" in idle.run("audit", "verify", "--checkpoint", str(idle.root / "sent"))


def test_old_records_go_and_the_rest_still_verifies(idle, postgres):
    log = Stored(idle, postgres)
    log.write(chained([json.loads(line) | {"time": "2020-01-01T00:00:00.000000Z"} for line in log.lines]))
    verify = checkpoint(idle)
    assert idle.run("audit", "prune") == f"Removed {len(log.lines)} records for their age."
    idle.add("later", "customer")
    assert "Removed 0" in idle.run("audit", "prune") and "removed for their age" in idle.run(*verify)
    verify, kept = checkpoint(idle), Stored(idle, postgres)
    assert [json.loads(line)["kind"] for line in kept.lines] == ["prune", "admin"]
    kept.write(kept.lines[1:])
    idle.run(*verify, status=1)
    idle.has_broken_log = True


def test_arguments_and_results_are_encrypted_and_the_log_verifies_without_the_key(noting, postgres):
    noting.extend("[audit]\nencrypt = true")
    token = noting.token("ann", "--mode", "askAll")
    noting.start()
    assert noting.call(token, "note", text="plain-words").ending == "unavailable"
    noting.stop()
    noting.variables["MENSHEN_AUDIT_KEY"] = KEY
    noting.start()
    body = {"tool": "note", "args": {"text": "plain-words"}, "reason": "plain-words"}
    asked = noting.ask("POST /v1/calls", token, body)
    assert noting.answer(noting.login("ann"), asked, note="plain-words")["args"] == body["args"]
    done = noting.ask("POST /v1/calls", token, body, idempotency_key="k")
    kept = b"".join(file.read_bytes() for file in noting.state.rglob("*") if file.is_file()).decode(
        errors="replace"
    )
    if url := noting.variables.get("MENSHEN_STORE"):
        kept += postgres.program("pg_dump", url)
    assert done["request_id"] in kept and "plain-words" not in kept

    noting.variables["MENSHEN_AUDIT_KEY"] = f"{'f' * 64},{KEY}"
    decision, outcome = noting.records("--decrypt", "--request", done["request_id"])
    assert (decision["args"], outcome["data"]) == (body["args"], [body["args"]])
    del noting.variables["MENSHEN_AUDIT_KEY"]
    assert [record["args"] for record in noting.records("--tool", "note", "--decision", "allow")] == [{}]
    assert "MENSHEN_AUDIT_KEY" in noting.run("approvals", "show", asked["approval_id"], status=2)


@pytest.mark.store("sqlite")
def test_the_log_has_a_place_of_its_own(idle, postgres, tmp_path):
    for place in str(tmp_path / "elsewhere"), postgres.new_database():
        idle.variables["MENSHEN_AUDIT"] = place
        idle.start()
        idle.call(idle.token("ann"), "get_my_orders")
        idle.stop()
        assert len(idle.records("--tool", "get_my_orders")) == 2
    assert "get_my_orders" not in (idle.state / "audit/current.jsonl").read_text()


def test_search_export_and_report(shop):
    ann, bob = shop.token("ann", "--session", "s1"), shop.token("bob", "--session", "=1+1;@x")
    shop.answer(shop.login("ann"), shop.refund(ann, 1, 60))
    for token, *call in (ann, 1, 60), (ann, 1, 70), (ann, 1, 70), (ann, 2, 5), (bob, 2, 5):
        shop.refund(token, *call)
    shop.decide(bob, "get_my_orders"), shop.call(bob, "-cmd\n订单")
    counts = {
        "--user bob --kind decision": 3,
        "--session s1 --decision ask": 3,
        "--tool refund_order --kind outcome": 2,
        "--until 1h": 0,
    }
    assert {filters: len(shop.records(*filters.split())) for filters in counts} == counts

    rows = list(
        csv.DictReader(
            io.StringIO(
                shop.run("audit", "export", "--format", "csv", "--user", "bob").removeprefix("\ufeff")
            )
        )
    )
    assert (rows[-1]["session"], rows[-1]["tool"]) == ("'=1+1;'@x", "'-cmd\\n订单")
    exported = json.loads(shop.run("audit", "export", "--format", "otlp", "--last", "1"))["resourceLogs"][0][
        "scopeLogs"
    ][0]["logRecords"][0]
    assert (
        exported["severityText"] == "WARN"
        and {"key": "menshen.user", "value": {"stringValue": "bob"}} in exported["attributes"]
    )
    assert shop.run("audit", "export") == shop.run("audit", "list", "--json")

    figures = json.loads(shop.run("audit", "report", "--json", "--since", "1h"))
    expected = {
        "calls": 8,
        "refused": 2,
        "prompts": 2,
        "prompts_approved": 1,
        "tools_succeeded": 2,
        "allowed_with_no_outcome": 1,
    }
    assert figures | expected == figures and 0 < figures["check_us_median"] <= figures["check_us_p99"]
    timeline = shop.run("audit", "report", "--session", "s1")
    assert (
        "approval.approve" in timeline
        and "Prompts: 2, of which 1 were approved" in timeline
        and "bob" not in timeline
    )


def ran_without_record(shop):
    recorded = {record["args"]["text"] for record in shop.records("--tool", "note", "--decision", "allow")}
    ran = {text for (text,) in shop.sql("select text from notes")}
    assert ran
    return ran - recorded


def test_no_call_runs_without_its_record_whenever_the_server_is_killed(noting):
    chance, numbers = random.Random(1), itertools.count()

    def load(token):
        try:
            while True:
                noting.call(token, "note", text=f"n{next(numbers)}")
        except (OSError, http.client.HTTPException):
            pass

    for _ in range(ROUNDS):
        noting.start()
        threads = [threading.Thread(target=load, args=(token,)) for token in [noting.token("ann")] * 4]
        for thread in threads:
            thread.start()
        time.sleep(chance.uniform(0, 0.06))
        noting.stop()
        for thread in threads:
            thread.join()
    assert ran_without_record(noting) == set()


@pytest.mark.store("sqlite")
def test_no_call_runs_without_its_record_on_a_full_disk(noting):
    token, small = noting.token("ann"), noting.root / "small"
    small.mkdir()
    noting.variables |= {"MENSHEN_AUDIT": str(small), "PATH": os.environ["PATH"]}
    mount = (
        f'mount -t tmpfs -o size=128k none {small} && head -c 64k /dev/zero > {small}/ballast && exec "$@"'
    )
    noting.start(under=("unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"))
    endings = [noting.call(token, "note", text=f"n{number}").ending for number in range(120)]
    assert endings[0] == "ok" and endings[-1] == "unavailable" and set(endings) == {"ok", "unavailable"}
    inside = Path(f"/proc/{noting.server.pid}/root{small}")
    (inside / "ballast").unlink()
    assert noting.call(token, "note", text="after").ending == "ok"
    noting.variables["MENSHEN_AUDIT"] = str(shutil.copytree(inside, noting.root / "copy"))
    assert ran_without_record(noting) == set()


@pytest.mark.store("sqlite")
def test_the_record_of_a_change_is_synced_before_its_tool_runs(noting):
    token, trace = noting.token("ann"), noting.root / "trace"
    noting.variables["PATH"] = os.environ["PATH"]
    noting.start(under=("strace", "-D", "-f", "-y", "-e", "trace=fdatasync,pwrite64", "-o", str(trace)))
    for tool, args in ("get_my_orders", {}), ("note", {"text": "a"}):
        before = len(trace.read_text())
        assert noting.call(token, tool, **args).ending == "ok"
        files = [
            name
            for line in trace.read_text()[before:].splitlines()
            for name in ("current.jsonl", "shop.db")
            if name in line
        ]
        assert files[:2] == (["current.jsonl", "shop.db"] if args else [])
