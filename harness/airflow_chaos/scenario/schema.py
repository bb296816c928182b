"""JSON Schema for editors: the models' own, with the short forms that a file may use."""

from typing import Any, Literal

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from airflow_chaos.scenario import vocabulary
from airflow_chaos.scenario.model import Scenario
from airflow_chaos.scenario.project import Project
from airflow_chaos.scenario.values import as_list

Schema = dict[str, Any]


class _AsWritten(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        generated = super().function_before_schema(schema)
        if schema["function"]["function"] is as_list and "$ref" not in generated["items"]:
            return {"anyOf": [generated, generated["items"]]}
        return generated


def json_schema(file: Literal["scenario", "project"]) -> Schema:
    model, adapt = (Scenario, _adapt_scenario) if file == "scenario" else (Project, _adapt_project)
    schema = model.model_json_schema(schema_generator=_AsWritten)
    adapt(schema, schema["$defs"])
    return {"$schema": _AsWritten.schema_dialect, **schema}


def _adapt_scenario(schema: Schema, parts: Schema) -> None:
    schema["required"].remove("name")
    parts["Wait"] = {"type": ["string", "number"], "description": parts["Wait"]["description"]}
    waits = parts["TaskExpectation"]["properties"]["waits"]
    waits["anyOf"].append(waits["anyOf"][0]["items"])
    fault = parts["Fault"]
    for field in ("kind", "target", "task"):
        del fault["properties"][field]
    del fault["required"]
    fault["properties"] |= {kind: _target(kind) for kind in vocabulary.TARGETS}
    fault["oneOf"] = [{"required": [kind]} for kind in vocabulary.TARGETS]
    fault["dependentRequired"] = {kind: ["for"] for kind in vocabulary.LASTING_KINDS}
    fault["dependentRequired"] |= {setting: [kind] for setting, kind in vocabulary.SETTINGS.items()}


def _target(kind: str) -> Schema:
    forms: list[Schema] = [{"enum": list(targets)}] if (targets := vocabulary.TARGETS[kind]) else []
    if kind in vocabulary.SERVICE_KINDS:
        forms.append({"type": "string", "description": "A service in chaos.yaml."})
    if kind == "clear":
        task = {"task": {"type": ["string", "number"]}}
        forms.append({"type": "object", "properties": task, "required": ["task"], "additionalProperties": False})
    return {"anyOf": forms}


def _adapt_project(schema: Schema, parts: Schema) -> None:
    del schema["required"], schema["properties"]["root"]
    parts["Route"]["properties"]["json"] = {"description": "A reply in JSON, in place of `body`."}
    parts["Service"]["type"] = ["object", "null"]
    warehouse = parts["WarehouseSettings"]["properties"]
    for key in ("conn_ids", "setup"):
        warehouse[key] |= {"type": ["object", "array", "string"], "items": {"type": "string"}}
