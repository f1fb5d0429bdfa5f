"""The shop example as it is written, on SQLite and on PostgreSQL."""

import pytest
from deployment import at_once


def without_id(answer):
    return answer.status, {key: value for key, value in answer.json.items() if key != "request_id"}


def test_a_customer_sees_their_own_orders_filtered_and_masked(either_shop):
    ann = either_shop.token("ann")
    assert either_shop.call(ann, "get_my_orders")["data"] == [{"id": 1, "total": 400}]
    detail = either_shop.call(ann, "get_order_detail", order_id=1)
    assert detail["success"] is True
    assert detail["data"] == [{"id": 1, "total": 400, "refunded": 0, "phone": "****1234"}]
    decision, outcome = either_shop.records("--request", detail["request_id"])
    assert (decision["user"], decision["agent"], decision["decision"]) == ("ann", "support-bot", "allow")
    assert outcome["outcome"] == "success" and "data" not in outcome


@pytest.mark.parametrize(
    "tool, more",
    [("get_order_detail", {}), ("refund_order", {"amount": 10}), ("refund_order", {"amount": 81})],
)
def test_anothers_order_gets_the_answer_of_a_missing_one(either_shop, tool, more):
    ann = either_shop.token("ann")
    others, missing, huge = (either_shop.call(ann, tool, order_id=order, **more) for order in (2, 99, 2**62))
    assert others.ending == "permission_denied"
    assert without_id(others) == without_id(missing) == without_id(huge)
    causes = [
        either_shop.records("--request", answer["request_id"])[0]["cause"] for answer in (others, missing)
    ]
    assert "own-order refuses" in causes[0] and "found nothing" in causes[1]
    assert either_shop.call(either_shop.token("max"), "get_order_detail", order_id=2).ending == "ok"


def test_a_managers_tool_takes_both_the_role_and_the_profile(shop):
    for user, agent, ending in (
        ("ann", "back-office", "No role of ann"),
        ("max", "support-bot", "profile of this agent"),
    ):
        token = shop.token(user, agent=agent)
        refused = shop.call(token, "list_all_users", made_up=1)
        assert refused.ending == "permission_denied" and ending in refused["message"]
        assert (
            "list_all_users"
            not in shop.ask("GET /v1/tools", token).text + shop.call(token, "list_all_user")["message"]
        )
    assert len(shop.call(shop.token("max", agent="back-office"), "list_all_users")["data"]) == 3


def test_the_list_of_tools_has_schemas_and_hides_what_is_bound(shop):
    ann = shop.token("ann")
    tools = {tool["name"]: tool for tool in shop.ask("GET /v1/tools", ann)["tools"]}
    assert list(tools) == ["get_my_orders", "get_order_detail", "refund_order"]
    assert list(tools["get_my_orders"]["input_schema"]["properties"]) == ["size"]
    assert tools["refund_order"]["input_schema"]["required"] == ["amount", "order_id"]
    for owner in "bob", "ann":
        assert shop.call(ann, "get_my_orders", owner_id=owner).ending == "invalid_arguments"


@pytest.mark.parametrize(
    "args, words",
    [
        ('{"order_id": "1", "amount": 5}', "type integer"),
        ('{"order_id": 1, "amount": 5.0}', "type integer"),
        ('{"order_id": 1, "amount": -5}', "at least 1"),
        ('{"order_id": 1}', "`amount` is missing"),
        ('{"order_id": 1, "amount": 5, "user": "max"}', "no argument `user`"),
        ('{"order_id": 2, "amount": 5, "order_id": 1}', "`order_id` is repeated"),
        ('{"order_id": 1, "amount": 5}, "mode": "bypassPermissions"', "unknown field `mode`"),
        ('{"order_id": 1, "amount": 5}, "tool": "get_my_orders"', "duplicate field `tool`"),
    ],
)
@pytest.mark.store("sqlite")
def test_faulty_arguments_are_refused_on_the_record(shop, args, words):
    refused = shop.ask(
        "POST /v1/calls", shop.token("ann"), f'{{"tool": "refund_order", "args": {args}}}'.encode()
    )
    assert refused.ending == "invalid_arguments" and words in refused["message"]
    assert shop.records("--request", refused["request_id"])[0]["decision"] == "deny"
    assert shop.sql("select sum(refunded) from orders") == [(0,)]


def test_a_name_made_of_sql_stays_a_name(either_shop):
    name = "x' or '1'='1"
    either_shop.add(name, "customer")
    assert either_shop.call(either_shop.token(name), "get_my_orders")["data"] == []


def test_small_refunds_run_and_larger_ones_wait(either_shop):
    ann = either_shop.token("ann", "--mode", "bypassPermissions")
    assert either_shop.refund(ann, 1, 50)["data"] == [{"id": 1, "refunded": 50}]
    assert either_shop.refund(ann, 1, 1).ending == "approval_required"
    assert "within-total" in either_shop.refund(ann, 1, 351)["message"]
    assert either_shop.sql("select sum(refunded) from orders") == [(50,)]


def test_thirty_parallel_refunds_of_50_pay_exactly_500(either_shop):
    orders = ", ".join(f"({100 + n}, 'ann', 'north', 90, '', '')" for n in range(30))
    either_shop.sql(f"insert into orders (id, owner_id, region, total, phone, internal_note) values {orders}")
    tokens = [either_shop.token("ann"), either_shop.token("ann", agent="back-office")]
    assert at_once(30, lambda n: either_shop.refund(tokens[n % 2], 100 + n, 50)) == {
        "ok": 10,
        "rate_limited": 20,
    }
    assert either_shop.sql("select sum(refunded) from orders") == [(500,)]

    either_shop.stop()
    either_shop.start()
    refused = either_shop.refund(tokens[0], 1, 1)
    assert refused.status == 429 and "Try again in 23h 59m" in refused["message"].replace("24h", "23h 59m")
    assert 86_300 < refused["retry_after"] == int(refused.headers["retry-after"]) <= 86_400
    assert either_shop.refund(either_shop.token("bob"), 2, 50).ending == "ok"


def test_parallel_refunds_of_one_order_each_see_those_before(either_shop):
    cai = either_shop.token("cai")
    assert at_once(30, lambda _: either_shop.refund(cai, 3, 50)) == {"ok": 1, "approval_required": 29}
    assert either_shop.sql("select sum(refunded) from orders") == [(50,)]


def test_the_sixty_first_call_in_a_minute_waits(shop):
    ann = shop.token("ann")
    assert at_once(70, lambda _: shop.call(ann, "get_my_orders")) == {"ok": 60, "rate_limited": 10}
    assert "calls-per-minute" in shop.run("check", "--as", "ann", "get_my_orders", status=1)


def test_an_approval_serves_one_call_once(shop):
    agent, ann = shop.token("ann"), shop.login("ann")
    asked = shop.ask(
        "POST /v1/calls",
        agent,
        {"tool": "refund_order", "args": {"order_id": 1, "amount": 60}, "reason": "It broke."},
    )
    assert shop.refund(agent, 1, 60)["approval_id"] == asked["approval_id"]
    assert [item["agent_claim"] for item in shop.ask("GET /v1/approvals", ann)["items"]] == ["It broke."]
    assert shop.ask("GET /v1/approvals", shop.login("bob"))["items"] == []
    for token in agent, shop.login("bob"), shop.login("max"):
        assert [shop.answer(token, asked, verb).status for verb in ("approve", "reject", "cancel")] == [
            403
        ] * 3
    assert shop.answer(ann, asked)["status"] == "approved"
    assert shop.refund(agent, 1, 61).ending == "approval_required"
    assert at_once(20, lambda _: shop.refund(agent, 1, 60)) == {"ok": 1, "approval_required": 19}
    assert shop.answer(ann, asked).ending == "conflict"


def test_a_large_refund_takes_a_manager_who_is_not_the_requester(shop):
    shop.add("mia", "manager")
    agent = shop.token("max")
    asked = shop.refund(agent, 3, 300)
    assert "manager" in asked["message"]
    assert [shop.answer(shop.login(name), asked).status for name in ("max", "cai", "ada")] == [403] * 3
    assert shop.answer(shop.login("mia"), asked, for_session=True).ending == "invalid_arguments"
    assert shop.answer(shop.login("mia"), asked).ending == "ok"
    assert shop.refund(agent, 3, 300).ending == "ok"


def test_the_users_approval_does_not_serve_once_the_facts_call_for_a_managers(shop):
    agent = shop.token("cai")
    shop.answer(shop.login("cai"), shop.refund(agent, 3, 150))
    shop.sql("update orders set refunded = 100 where id = 3")
    assert "manager" in shop.refund(agent, 3, 150)["message"]
    shop.sql("update orders set refunded = 0 where id = 3")
    assert shop.refund(agent, 3, 150).ending == "ok"


def test_the_agent_learns_how_its_request_ended(shop):
    agent, ann = shop.token("ann"), shop.login("ann")
    shop.answer(ann, shop.refund(agent, 1, 60), "reject", note="Ask for a receipt.")
    for _ in range(2):
        rejected = shop.refund(agent, 1, 60)
        assert rejected.ending == "approval_rejected" and "Ask for a receipt." in rejected["message"]
    shop.answer(ann, shop.refund(agent, 1, 70), "cancel")
    assert [shop.refund(agent, 1, 70).ending for _ in range(2)] == ["approval_cancelled", "approval_required"]


def test_neither_an_approval_nor_a_grant_carries_to_another_session(shop):
    first, second, cai = (
        shop.token("cai", "--session", "a"),
        shop.token("cai", "--session", "b"),
        shop.login("cai"),
    )
    other_agent = shop.token("cai", "--session", "a", agent="back-office")
    asked = shop.refund(first, 3, 60)
    assert shop.ask(f"GET /v1/approvals/{asked['approval_id']}", first)["status"] == "pending"
    assert shop.ask(f"GET /v1/approvals/{asked['approval_id']}", second).status == 404
    shop.answer(cai, asked, for_session=True)
    assert [shop.refund(token, 3, 60).ending for token in (second, other_agent)] == ["approval_required"] * 2
    assert [shop.refund(first, 3, amount).ending for amount in (60, 70, 80)] == [
        "ok",
        "ok",
        "approval_required",
    ]

    for session in shop.ask("GET /v1/sessions", cai)["items"]:
        if session["name"] == "a":
            shop.run("session", "end", session["id"])
    again = shop.token("cai", "--session", "a")
    assert shop.refund(again, 3, 10).ending == "approval_required"
    assert shop.refund(first, 3, 10).ending == "unauthenticated"


def test_a_caller_runs_a_tool_between_a_decision_and_a_report(shop):
    ann, other = shop.token("ann"), shop.token("ann")
    assert shop.decide(ann, "get_my_orders")["args"] == {"size": 20, "owner_id": "ann"}
    assert shop.decide(ann, "get_order_detail", order_id=2).ending == "permission_denied"
    route = f"POST /v1/decisions/{shop.decide(ann, 'get_order_detail', order_id=1)['request_id']}/outcome"
    report = {"success": True, "result": {"id": 1, "phone": "138-0000-1234", "internal_note": "thin"}}
    assert shop.ask(route, other, report).ending == "not_found"
    assert shop.ask(route, ann, report)["data"] == {"id": 1, "phone": "****1234"}
    assert shop.ask(route, ann, report).ending == "not_found"
    assert "menshen_calls_awaiting_outcome 1\n" in shop.ask("GET /metrics").text


@pytest.mark.store("sqlite")
def test_the_matrix_and_the_untested_tools(idle):
    lines = [line.split() for line in idle.run("policy", "matrix").splitlines()]
    assert lines[0] == ["tool", "needs", "risk", "customer", "manager"]
    assert ["refund_order", "orders:refund", "high", "own-order", "all"] in lines
    assert ["list_all_users", "users:read", "low", "-", "all"] in lines
    assert "owner_id = user.id" in idle.run("policy", "matrix", "--agent", "support-bot", "--json")
    assert "No test covers: get_my_orders, get_order_detail, list_all_users" in idle.run("policy", "test")
    idle.edit('owner_id = "bob"', 'owner_id = "ann"')
    assert "got allow from `small-refunds`" in idle.run("policy", "test", status=1)
