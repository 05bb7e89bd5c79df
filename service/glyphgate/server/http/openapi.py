"""The OpenAPI description, made from the routes and the messages so that it cannot drift."""

import re
from collections.abc import Sequence
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor

from glyphgate import __version__
from glyphgate.server.access import PROBES
from glyphgate.server.http.route import Route

Schema = dict[str, Any]

_TYPES = {
    FieldDescriptor.CPPTYPE_STRING: "string",
    FieldDescriptor.CPPTYPE_BOOL: "boolean",
    FieldDescriptor.CPPTYPE_FLOAT: "number",
    FieldDescriptor.CPPTYPE_DOUBLE: "number",
}
_ERROR = {"type": "object", "required": ["error"], "properties": {"error": {"type": "string"}}}


def describe(routes: Sequence[Route], needs_key: bool) -> Schema:
    schemas: dict[str, Schema] = {}
    paths: dict[str, Schema] = {}
    for route in routes:
        request, response = (_content(schema, schemas) for schema in route.schemas)
        operation: Schema = {
            "summary": route.summary,
            "parameters": [
                {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
                for name in re.findall(r"{(\w+)}", route.path)
            ],
            "responses": {
                "200": {"description": "The answer.", **response},
                "default": {
                    "description": "An error. A 429 has Retry-After.",
                    **_content(_ERROR, schemas),
                },
            },
        }
        if route.verb == "POST":
            operation["requestBody"] = {"required": True, **request}
        if needs_key and route.method not in PROBES:
            operation["security"] = [{"key": []}]
        paths.setdefault(route.path, {})[route.verb.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "glyphgate", "version": __version__},
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _content(schema: Any, schemas: dict[str, Schema]) -> Schema:
    own = schema if isinstance(schema, dict) else _message(schema, schemas)
    return {"content": {"application/json": {"schema": own}}}


def _message(message: Descriptor, schemas: dict[str, Schema]) -> Schema:
    properties = {one.name: _field(one, schemas) for one in message.fields}
    schemas[message.name] = {"type": "object", "properties": properties}
    return {"$ref": f"#/components/schemas/{message.name}"}


def _field(field: Any, schemas: dict[str, Schema]) -> Schema:
    if field.message_type and field.message_type.GetOptions().map_entry:
        value = _field(field.message_type.fields_by_name["value"], schemas)
        return {"type": "object", "additionalProperties": value}
    if field.message_type:
        one = _message(field.message_type, schemas)
    elif field.enum_type:
        one = {"type": "string", "enum": [value.name for value in field.enum_type.values]}
    else:
        one = {"type": _TYPES.get(field.cpp_type, "integer")}
    # A repeated field defaults to a list. Releases of protobuf share no other way to tell one.
    return {"type": "array", "items": one} if field.default_value == [] else one
