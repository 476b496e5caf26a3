"""What a program written against one OpenAPI schema would find broken in another."""


def breaks(old, new):
    def resolved(schema, root):
        while "$ref" in schema or "allOf" in schema:
            inner = (
                schema["allOf"][0]
                if "allOf" in schema
                else root["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
            )
            schema = inner | {
                key: each for key, each in schema.items() if key not in ("$ref", "allOf")
            }
        return schema

    def within(where, was, now, *, is_sent):
        """What is sent may become freer, and what is received stricter."""
        was, now = resolved(was, old), resolved(now, new)
        narrow, wide = (was, now) if is_sent else (now, was)
        if "type" in wide and narrow.get("type") != wide["type"]:
            yield f"{where} has another type"
        if narrow.get("nullable") and not wide.get("nullable"):
            yield f"{where} has changed in whether it may be null"
        if "enum" in wide and not ("enum" in narrow and set(narrow["enum"]) <= set(wide["enum"])):
            yield f"{where} has other choices"
        for name in set(wide.get("required", ())) - set(narrow.get("required", ())):
            yield f"{where}.{name} has changed in whether it is required"
        for bounds, sign in (
            (("maximum", "maxLength", "maxItems"), 1),
            (("minimum", "minLength", "minItems"), -1),
        ):
            for bound in (each for each in bounds if is_sent and each in now):
                if bound not in was or sign * now[bound] < sign * was[bound]:
                    yield f"{where} has a tighter {bound}"
        for name, each in was.get("properties", {}).items():
            if name not in now.get("properties", {}):
                yield f"{where}.{name} is gone"
            else:
                yield from within(f"{where}.{name}", each, now["properties"][name], is_sent=is_sent)
        for key in (key for key in ("items", "additionalProperties") if key in was):
            yield from within(f"{where}[]", was[key], now.get(key, {}), is_sent=is_sent)

    def parameters(operation):
        given = operation.get("parameters", [])
        required = [each["name"] for each in given if each.get("required")]
        return {
            "properties": {each["name"]: each["schema"] for each in given},
            "required": required,
        }

    def bodies(operation):
        return operation["responses"] | {"request": operation.get("requestBody", {})}

    for path, methods in old["paths"].items():
        for method, was in methods.items():
            where, now = f"{method} {path}", new["paths"].get(path, {}).get(method)
            if now is None:
                yield f"{where} is gone"
                continue
            yield from within(where, parameters(was), parameters(now), is_sent=True)
            if bodies(now)["request"].get("required") and not bodies(was)["request"].get(
                "required"
            ):
                yield f"{where} needs a body"
            for code, body in bodies(was).items():
                if code not in bodies(now):
                    yield f"{where} no longer answers {code}"
                for kind, content in body.get("content", {}).items():
                    if (kept := bodies(now).get(code, {}).get("content", {}).get(kind)) is None:
                        yield f"{where} {code} is no longer {kind}"
                    else:
                        yield from within(
                            f"{where} {code}",
                            content["schema"],
                            kept["schema"],
                            is_sent=code == "request",
                        )
