"""Random weights try all that pydantic's schemas let through, and pydantic judges it."""

import datetime as dt
import enum
import ipaddress
import uuid
from typing import Annotated, Literal, NamedTuple

import hexlm
import pytest
from harness import MODELS
from pydantic import (
    UUID4,
    AnyUrl,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    IPvAnyAddress,
    RootModel,
    create_model,
)

Word = Annotated[str, Field(max_length=5)]
Small = Annotated[int, Field(ge=-5, le=300)]


def few(item):
    return Annotated[list[item], Field(max_length=2)]


def matching(pattern, **lengths):
    return Annotated[str, Field(pattern=pattern, **lengths)]


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: Small


class Dog(BaseModel):
    kind: Literal["dog", "wolf"]
    born: dt.date


class Tree(BaseModel):
    name: Word
    children: few("Tree") = []


class Sum(BaseModel):
    left: "Sum | Product | Small"
    plus: Small


class Product(BaseModel):
    left: "Sum | Product | Small"
    times: Small


class Colour(enum.Enum):
    RED = "red"
    GREEN = "grün"


class Point(NamedTuple):
    x: Small
    y: bool


class Closed(BaseModel):
    model_config = ConfigDict(extra="forbid")
    colour: Colour = Field(Colour.RED, alias="the colour", description="Of the hull")


Pet = Annotated[Cat | Dog, Field(discriminator="kind")]
FIELDS = {
    "Date": {"day": dt.date},
    "Meeting": {"start": dt.datetime, "end": AwareDatetime | None},
    "Alarm": {"at": dt.time, "days": few(dt.date)},
    "Pause": {"lasts": dt.timedelta},
    "Ids": {"any": uuid.UUID, "random": UUID4},
    "Link": {"page": Annotated[AnyUrl, Field(json_schema_extra={"maxLength": 30})]},
    "Places": {"hosts": few(ipaddress.IPv4Address)},
    "Hosts": {"new": ipaddress.IPv6Address, "any": IPvAnyAddress},
    "Zip": {"code": matching(r"^\d{5}(-\d{4})?$")},
    "Slug": {"slug": matching(r"^[a-z]+(?:-[a-z0-9]+)*$", min_length=3, max_length=9)},
    "Found": {"text": matching(r"\d\s[^\W\d]", max_length=6)},
    "Quoted": {"text": matching(r'^"[^"\\]{1,3}"\\[α-ω\t]$')},
    "Owner": {"pets": few(Pet)},
    "Either": {"value": Small | Word | dt.date | None},
    "Pair": {"both": tuple[dt.date, Small], "point": Point},
    "Ratio": {"share": Annotated[float, Field(gt=0, lt=1)], "colour": Colour},
    "Formula": {"term": Sum | Product},
}
SHAPES = [
    *(create_model(name, **fields) for name, fields in FIELDS.items()),
    Tree,
    Closed,
    RootModel[Pet],
    RootModel[few(Point)],
]


@pytest.fixture(scope="module")
def model():
    return hexlm.load(MODELS / "qwen3", threads=1)


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape.__name__)
def test_pydantic_accepts_the_answers(model, shape):
    chat = hexlm.Chat(model)
    whole = 0
    for seed in range(20):
        chat.reset()
        reply = chat.send("Go", schema=shape.model_json_schema(), seed=seed, temperature=1, top_k=0, top_p=1)
        if reply.finish_reason != "length":
            shape.model_validate_json(reply.text)
            whole += 1
    assert whole >= 10


@pytest.mark.parametrize(("field", "count"), [(HttpUrl, 8), (int, 20_000)])
def test_many_fields_of_one_costly_type(model, field, count):
    one = RootModel[field].model_json_schema()
    properties = {f"a{number}": one | {"title": str(number)} for number in range(count)}
    reply = hexlm.Chat(model).send(
        "Go", schema={"properties": properties, "required": ["a0"]}, max_tokens=60, temperature=0
    )
    assert "".join(reply.text.split()).startswith('{"a0":')
