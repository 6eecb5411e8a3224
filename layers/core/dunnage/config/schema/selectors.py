"""The schema of the terms by which a class selects subnets, images and other AWS resources."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from dunnage.config.faults import suggestion
from dunnage.config.schema.limits import SubnetId
from dunnage.config.schema.section import Section
from dunnage.config.schema.values import Text, Word, matching
from dunnage.model.node_classes import Family, SelectorTerm

FAMILY_OF_ALIAS = {family.lower(): family for family in Family if family != Family.CUSTOM}
NO_WINDOWS = "Windows nodes are not supported"


def _resource_id(prefix: str) -> AfterValidator:
    return matching(f"{prefix}-[0-9a-z]+", f"an id such as {prefix}-0abc", or_placeholder=True)


class Term(Section):
    """A selector term, which matches the AWS resources that meet all of its fields."""

    # Fields that name one resource outright, and so take no others beside them.
    exclusive: ClassVar[tuple[str, ...]] = ("id",)
    # Fields that only narrow what another has found.
    narrowing: ClassVar[tuple[str, ...]] = ()

    tags: dict[Word, Word] = Field(
        {}, max_length=20, description="All must match; `*` in a value is a wildcard."
    )

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        given = self.model_dump(by_alias=True, exclude_defaults=True)
        if given.keys() <= set(self.narrowing):
            names = (str(field.alias) for field in type(self).model_fields.values())
            choices = ", ".join(name for name in names if name not in self.narrowing)
            raise ValueError(f"needs one of {choices}")
        for name in self.exclusive:
            if name in given and len(given) > 1:
                others = ", ".join(other for other in given if other != name)
                raise ValueError(f"{name} cannot be combined with {others} in one term")
        return self

    def compiled(self) -> SelectorTerm:
        fields = self.model_dump(exclude={"tags"})
        return SelectorTerm(tags=tuple(sorted(self.tags.items())), **fields)


class SubnetTerm(Term):
    """A selector of subnets, by tags or by id."""

    id: SubnetId | None = None


class SecurityGroupTerm(Term):
    """A selector of security groups, by tags, id or name."""

    exclusive: ClassVar = ("id", "name")

    id: Annotated[Text, _resource_id("sg")] | None = None
    name: Word | None = Field(None, description="The group's name, not its `Name` tag.")


class AddressTerm(Term):
    """A selector of Elastic IPs, by tags or by allocation id."""

    id: Annotated[Text, _resource_id("eipalloc")] | None = None


class ReservationTerm(Term):
    """A selector of capacity reservations, by tags, id or match criteria."""

    narrowing: ClassVar = ("ownerID",)

    id: Annotated[Text, _resource_id("cr")] | None = None
    owner: Annotated[Text, matching(r"\d{12}", "an account id of 12 digits")] | None = Field(
        None, alias="ownerID", description="The account that owns the reservation."
    )
    match_criteria: Literal["open", "targeted"] | None = Field(None, alias="instanceMatchCriteria")


def _alias(alias: str) -> str:
    family, _, version = alias.partition("@")
    if family.startswith("windows"):
        raise ValueError(NO_WINDOWS)
    if family not in FAMILY_OF_ALIAS:
        known = ", ".join(FAMILY_OF_ALIAS)
        raise ValueError(f"{family!r} is none of {known}{suggestion(family, FAMILY_OF_ALIAS)}")
    if not version:
        raise ValueError(f"needs a version, as in {family}@latest")
    return alias


class ImageTerm(Term):
    """A selector of machine images, by alias, tags, id, name or SSM parameter."""

    exclusive: ClassVar = ("id", "alias", "ssmParameter")
    narrowing: ClassVar = ("owner",)

    alias: (
        Annotated[
            Text,
            AfterValidator(_alias),
            matching(
                r"\w+@(latest|v?\d[\w.-]*)",
                "an alias such as al2023@latest or al2023@v20250915",
                or_placeholder=True,
            ),
        ]
        | None
    ) = Field(None, description="`al2023`, `al2` or `bottlerocket`, then `@latest` or a release.")
    id: Annotated[Text, _resource_id("ami")] | None = None
    name: Word | None = Field(None, description="The image's name; `*` is a wildcard.")
    owner: Word | None = Field(
        None, description="An account id, `self`, `amazon` or `aws-marketplace`."
    )
    ssm_parameter: Word | None = Field(None, description="A parameter that holds an image id.")
