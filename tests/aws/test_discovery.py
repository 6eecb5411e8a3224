from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest

from dunnage.aws.discovery import Discovery
from dunnage.aws.errors import AwsError
from dunnage.aws.instances import Instances
from dunnage.model.node_classes import SelectorTerm
from dunnage_sandbox.account.account import Account
from dunnage_sandbox.timeline import Timeline
from dunnage_sandbox.workers import TimelineWorkers
from tests.aws.builders import launched, node_class, stranger, supply, tagged
from tests.builders import ZONE_A, ZONE_B, ZONES


def test_the_usual_tag_finds_a_subnet_in_each_zone_and_the_group(account):
    discovered = supply(account)

    assert sorted(subnet.zone for subnet in discovered.subnets) == list(ZONES)
    assert (len(discovered.security_groups), discovered.addresses, discovered.reservations) == (
        1,
        None,
        (),
    )


def test_tags_of_one_term_must_all_match_and_terms_add_up(account):
    add = account.network.add_subnet
    both = add(ZONE_A, {"tier": "private-1", "team": "x"}).id
    tier = add(ZONE_A, {"tier": "private-2"}).id
    bare = add(ZONE_B, {}).id

    def found(*terms):
        return sorted(subnet.id for subnet in supply(account, subnet_terms=terms).subnets)

    assert found(tagged(tier="private-*", team="x")) == [both]
    assert found(tagged(tier="*")) == sorted([both, tier])
    assert found(tagged(team="x"), SelectorTerm(id=both), SelectorTerm(id=bare)) == sorted(
        [both, bare]
    )
    assert found(SelectorTerm(id="subnet-0dead"), SelectorTerm(id=bare)) == [bare]


def test_a_subnets_free_addresses_fall_as_nodes_take_them(account):
    subnet = account.network.subnet_in(ZONE_A)
    subnet.free = 100
    launched(account, count=2)

    (found,) = supply(account, subnet_terms=(SelectorTerm(id=subnet.id),)).subnets

    assert found.free_addresses == 80


def test_a_security_group_is_found_by_its_name_not_its_name_tag(account):
    named = account.network.add_security_group("web", {})
    account.network.add_security_group("other", {"Name": "web"})

    discovered = supply(account, security_group_terms=(SelectorTerm(name="web"),))

    assert discovered.security_groups == (named,)


@pytest.mark.parametrize(
    ("terms", "field"),
    [
        ("subnet_terms", "subnetSelectorTerms"),
        ("security_group_terms", "securityGroupSelectorTerms"),
        ("address_terms", "elasticIPSelectorTerms"),
        ("image_terms", "amiSelectorTerms"),
    ],
)
def test_a_selector_that_finds_nothing_is_named_with_its_terms(account, terms, field):
    with pytest.raises(AwsError, match=f"{field}.* match nothing: tag team=nobody"):
        supply(account, **{terms: (tagged(team="nobody"),)})


def test_an_address_that_a_stranger_holds_is_not_in_the_pool(account, ec2, clock):
    free, ours, theirs = (account.addresses.add({"pool": "egress"}) for _ in range(3))
    account.addresses.add({"pool": "other"})
    holders = {ours: launched(account)[0], theirs: stranger(account).id}
    clock.sleep(30)
    for address, instance in holders.items():
        Instances(ec2, "demo").associate(instance, address)

    discovered = supply(account, address_terms=(tagged(pool="egress"),))

    assert set(discovered.addresses) == {free, ours}


def test_only_reservations_that_a_linux_node_of_the_class_can_use_are_found(account):
    def reserve(**fields):
        return account.market.reserve("m5.large", ZONE_A, 3, {"use": "eks"}, **fields)

    usable = reserve()
    reserve(State="expired")
    reserve(InstancePlatform="Windows")
    reserve(PlacementGroupArn="arn:aws:ec2:us-east-1:123456789012:placement-group/other")
    launched(account, reservation=usable)

    (found,) = supply(account, reservation_terms=(tagged(use="eks"),)).reservations

    assert (found.id, found.instance_type, found.available) == (usable, "m5.large", 2)


def test_reservations_are_narrowed_by_id_owner_and_criteria_and_may_all_have_lapsed(account):
    mine = account.market.reserve("m5.large", ZONE_A, 1, {"use": "eks"})
    shared = account.market.reserve(
        "m5.large", ZONE_A, 1, {"use": "eks"}, OwnerId="210987654321", InstanceMatchCriteria="open"
    )

    def found(term):
        return [listed.id for listed in supply(account, reservation_terms=(term,)).reservations]

    assert found(SelectorTerm(id=mine)) == [mine]
    assert found(replace(tagged(use="eks"), owner="210987654321")) == [shared]
    assert found(SelectorTerm(match_criteria="open")) == [shared]
    assert found(SelectorTerm(id="cr-0dead")) == []


def test_terms_that_classes_share_are_looked_up_once(account, ec2):
    calls = Counter()
    ec2.meta.events.register(
        "before-parameter-build.ec2.*", lambda model, **_: calls.update([model.name])
    )
    discovery = Discovery(ec2, account.client("ssm"), account.cluster)

    for name in ("a", "b", "c"):
        discovery.supply(replace(node_class(), name=name))

    assert calls == {"DescribeSubnets": 1, "DescribeSecurityGroups": 1, "DescribeImages": 1}


def test_lookups_are_made_side_by_side_and_one_that_fails_affects_only_its_class():
    clock = Timeline()
    account = Account(clock)

    def slow(method):
        return lambda **request: (clock.sleep(1), method(**request))[1]

    ec2, ssm = account.client("ec2"), account.client("ssm")
    names = ("describe_subnets", "describe_security_groups", "describe_images")
    slow_ec2 = SimpleNamespace(**{name: slow(getattr(ec2, name)) for name in names})
    sound, unsound = node_class(), node_class(subnet_terms=(tagged(no="such"),))
    discovery = Discovery(slow_ec2, ssm, account.cluster, clock.now())

    discovery.look_up([unsound, sound], TimelineWorkers(clock), lambda: None)

    assert discovery.supply(sound) == supply(account)
    with pytest.raises(AwsError, match="subnetSelectorTerms"):
        discovery.supply(unsound)
    assert clock.elapsed == 1
