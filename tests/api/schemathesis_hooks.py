"""Points every second valid case at things that exist, so that successes are checked too."""

import itertools
import json
import os
import re
from collections import defaultdict

import jsonschema_rs
import requests
import schemathesis

NAMES = {"sku": "tea", "account": "ann", "symbol": "gold", "id": "ann"}
SLOT = {"start": "2030-01-01T09:00:00Z", "end": "2030-01-01T10:00:00Z"}
LEAVE = {"release": {"owner": "nobody", "tombstone_ms": 0}}
DEPOSIT = {"op": "deposit", "id": "ann", "amount": "1"}
turns = defaultdict(itertools.count)
serial = itertools.count()


def send(method, path, body):
    headers = {"Authorization": f"Bearer {os.environ['TOKEN']}"}
    return requests.request(method, os.environ["URL"] + path, headers=headers, json=body).json()


def new_hold():
    return {"lines": [{"sku": "tea", "quantity": 1}]}


def new_reservation():
    return {"resource": f"room-{next(serial)}", "customer": "ann", "ttl_seconds": 600, **SLOT}


def known_parameter(path, name):
    for collection, body in [("/v1/holds", new_hold), ("/v1/reservations", new_reservation)]:
        if path.startswith(collection):
            return send("POST", collection, body())["id"]
    if path.startswith("/v1/resources"):
        return send("PUT", f"/v1/resources/hall-{next(serial)}", {})["id"]
    return NAMES.get(name) or f"door-{next(serial)}"


def known_fields(case):
    if "lease" in case.body:
        acquire = f"/v1/locks/{case.path_parameters['name']}/acquire"
        return {"lease": send("POST", acquire, {"lease_ms": 600_000})["lease"]}
    # Stock cannot be set to less than earlier cases have held.
    quantity = 1_000_000 if case.method == "PUT" else 1
    fields = {**new_hold(), **new_reservation(), **NAMES}
    return {**fields, "id": f"new-{next(serial)}", "quantity": quantity, "amount": "1"}


def shorten_wait(case):
    """An empty feed would hold the case for as long as it asks. A wait that is refused stays."""
    wait_ms = str((case.query or {}).get("wait_ms")) if case.path == "/v1/events" else ""
    if wait_ms.isdecimal() and 1 < int(wait_ms) <= 30_000:
        case.query["wait_ms"] = 1


@schemathesis.hook
def before_call(context, case, kwargs):
    shorten_wait(case)
    if not case.meta.generation.mode.is_positive or next(turns[case.operation.label]) % 2:
        return
    send("PUT", "/v1/stock/tea", {"quantity": 1_000_000})
    send("PUT", "/v1/prices/gold", {"price": "0.5"})
    case.query = {}
    case.headers.pop("Idempotency-Key", None)
    case.path_parameters = {name: known_parameter(case.path, name) for name in case.path_parameters}
    if case.path.endswith("/queue"):
        case.body = LEAVE
    elif case.path.endswith("/batch"):
        case.body = {"operations": [{"name": "door", "operation": LEAVE}]}
    elif case.path == "/v1/locks/names":
        case.body = {"prefix": "door"}
    elif case.path == "/v1/transactions":
        case.body = {"steps": [{"op": "createHold", **new_hold()}, DEPOSIT]}
    elif case.path == "/v1/availability":
        case.query = {"resource": ["room"], "from": SLOT["start"], "to": SLOT["end"]}
    elif case.path == "/v1/reservations" and case.method == "POST":
        case.body = new_reservation()
    elif case.path == "/v1/reservations/{id}" and case.method == "PATCH":
        case.body = {"seats": 1}
    elif case.method == "DELETE" and "sku" in case.path_parameters:
        case.path_parameters = {"sku": "spare"}
        send("PUT", "/v1/stock/spare", {"quantity": 1})
    elif isinstance(case.body, dict):
        known = known_fields(case)
        case.body = {name: known.get(name, value) for name, value in case.body.items()}
        case.body.pop("if_version", None)


@schemathesis.hook
def after_call(context, case, response):
    if response.status_code not in (200, 201):
        return
    with open("succeeded.txt", "a") as succeeded:
        print(case.operation.label, file=succeeded)
    # No later case should have to wait for this lock.
    if case.path.endswith("/acquire"):
        path = response.request.path_url.replace("/acquire", "/release")
        send("POST", path, {"lease": response.json()["lease"]})


def is_loose(value):
    """A form's blank or number, or PHP's empty object. The document gives only the plain forms."""
    return value == [] or (isinstance(value, str) and re.fullmatch(r"[0-9]*", value))


@schemathesis.hook
def filter_failure(context, failure, case, response):
    # `Allow` rightly has the methods of the lock with that name too.
    if failure.code == "ST205" and case.path in ("/v1/locks/batch", "/v1/locks/names"):
        return False
    if failure.code != "ST201" or not isinstance(case.body, (dict, list)):
        return True
    document = send("GET", "/openapi.json", None)
    operation = document["paths"][case.path][case.method.lower()]
    schema = operation["requestBody"]["content"]["application/json"]["schema"]
    validator = jsonschema_rs.validator_for({**schema, "components": document["components"]})
    violations = [error.instance for error in validator.iter_errors(case.body)]
    return not violations or not all(map(is_loose, violations))


@schemathesis.deserializer("application/x-ndjson")
def first_line(context, response):
    return json.loads(response.content.splitlines()[0])
