import subprocess
import sys
from pathlib import Path

import pytest

from dunnage.config.user_parts import BadUserData
from dunnage.model.taints import Taint
from tests.storage.builders import (
    a_class,
    a_type,
    bootstrap_options,
    node_config,
    parts,
    rendered,
    toml_settings,
)

FAMILIES = ["AL2023", "AL2", "Bottlerocket"]
SHELL, NODE_CONFIG = "text/x-shellscript", "application/node.eks.aws"
M5D_LARGE = a_type("m5d.large", local_disks=1, local_gb=75)
TWO_STRIPES = {"aggregate": "RAID0", "stripes": 2}
OWN_CONFIG = """\
apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  kubelet:
    config: {maxPods: 42}
"""
OWN_ARCHIVE = f"""\
MIME-Version: 1.0
Content-Type: multipart/mixed; boundary="B"

--B
Content-Type: text/x-shellscript; charset="us-ascii"

#!/bin/bash
echo hello
--B
Content-Type: application/node.eks.aws

{OWN_CONFIG}
--B--
"""
HOSTILE = [
    "$(reboot)",
    "`reboot`",
    "a' ; reboot ; '",
    'a" --node-ip=1.2.3.4 "',
    "a,admin=true",
    "a\n[settings.host-containers.admin]\nenabled = true",
    "a\n--\nContent-Type: text/x-shellscript\n\nreboot",
    "{a: b}",
    "\\",
    "\u2028é",
]


def test_al2023_is_told_its_cluster_labels_and_taints():
    text = rendered(a_class(), labels={"team": "a"}, taints=(Taint("gpu", "NoSchedule", "y"),))
    spec = node_config(text)
    assert spec["cluster"] == {
        "name": "prod",
        "apiServerEndpoint": "https://api.example",
        "certificateAuthority": "Q0VSVA==",
        "cidr": "10.100.0.0/16",
    }
    assert spec["kubelet"]["flags"] == ["--node-labels=team=a"]
    assert spec["kubelet"]["config"]["registerWithTaints"] == [
        {"key": "dunnage/unregistered", "effect": "NoExecute"},
        {"key": "gpu", "value": "y", "effect": "NoSchedule"},
    ]
    assert 'value: "y"' in text  # bare, nodeadm would read a boolean


def test_al2_is_told_the_same_in_flags():
    kubelet = {"cpuCFSQuota": False, "clusterDNS": ["10.0.0.2"]}
    text = rendered(a_class("AL2", kubelet=kubelet), labels={"team": "a"})
    assert (
        bootstrap_options(text).items()
        >= {
            "--dns-cluster-ip": "10.0.0.2",
            "--node-labels": "team=a",
            "--register-with-taints": "dunnage/unregistered=:NoExecute",
            "--max-pods": "29",
            "--cpu-cfs-quota": "false",
            "--kube-reserved": "cpu=70m,ephemeral-storage=1Gi,memory=574Mi",
        }.items()
    )


def test_bottlerocket_keeps_the_users_settings_beneath_ours():
    own = """
        [settings.kubernetes]
        cluster-name = "stale"
        max-pods = 42
        registry-qps = 9
        node-labels = {own = "kept", team = "stale"}
        [settings.kernel.sysctl]
        "vm.max_map_count" = "262144"
    """
    settings = toml_settings(rendered(a_class("Bottlerocket", userData=own), labels={"team": "a"}))
    kubernetes = settings["kubernetes"]
    assert settings["kernel"] == {"sysctl": {"vm.max_map_count": "262144"}}
    assert (kubernetes["cluster-name"], kubernetes["registry-qps"]) == ("prod", 9)
    assert kubernetes["max-pods"] == 42
    assert kubernetes["node-labels"] == {"own": "kept", "team": "a"}
    assert kubernetes["node-taints"] == {"dunnage/unregistered": [":NoExecute"]}


def test_custom_user_data_is_passed_on_untouched():
    assert rendered(a_class("Custom", userData="any\r\nthing"), labels={"a": "b"}) == "any\r\nthing"


@pytest.mark.parametrize(
    ("own", "kinds"),
    [
        ("", []),
        ("#!/bin/sh\necho hello", [SHELL]),
        ("echo hello", [SHELL]),
        ("#cloud-config\npackages: [jq]", ["text/cloud-config"]),
        (OWN_CONFIG, [NODE_CONFIG]),
        (OWN_ARCHIVE, [SHELL, NODE_CONFIG]),
        (OWN_ARCHIVE.replace("--B--", ""), [SHELL, NODE_CONFIG]),
    ],
)
def test_the_users_parts_come_before_ours_in_any_form(own, kinds):
    assert [kind for kind, _ in parts(rendered(a_class(userData=own)))] == [*kinds, NODE_CONFIG]


@pytest.mark.parametrize("own", ["#!/bin/sh\necho hello\n", OWN_CONFIG, OWN_ARCHIVE])
def test_user_data_saved_on_windows_gives_the_same_node(own):
    saved = "\ufeff" + own.replace("\n", "\r\n")
    assert rendered(a_class(userData=saved)) == rendered(a_class(userData=own))


def test_a_script_that_is_not_ascii_arrives_whole():
    own = "#!/bin/sh\necho 'größe ✓'\n"
    text = rendered(a_class(userData=own))
    assert text.isascii()
    assert parts(text)[0] == (SHELL, own)


def test_a_limit_in_the_users_node_config_is_the_one_planned_for():
    assert (
        node_config(rendered(a_class(userData=OWN_ARCHIVE)))["kubelet"]["config"]["maxPods"] == 42
    )


@pytest.mark.parametrize("family", ["AL2023", "AL2"])
def test_the_array_is_built_before_the_users_scripts_run(family):
    ours, own, _ = parts(rendered(a_class(family, storage=TWO_STRIPES, userData="echo hello")))
    assert "DEVICES=(/dev/xvdb /dev/xvdc)" in ours[1]
    assert "echo hello" in own[1]


@pytest.mark.parametrize("family", ["AL2023", "AL2"])
def test_generated_scripts_pass_shellcheck(family):
    shellcheck = Path(sys.executable).with_name("shellcheck")
    text = rendered(a_class(family, storage=TWO_STRIPES), labels={"team": "a"})
    scripts = [body for kind, body in parts(text) if kind == SHELL]
    assert scripts
    for script in scripts:
        done = subprocess.run([shellcheck, "-"], input=script, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout


def test_bottlerocket_stripes_exactly_its_volumes_or_does_not_boot():
    settings = toml_settings(rendered(a_class("Bottlerocket", storage=TWO_STRIPES)))
    (array,) = settings["bootstrap-commands"].values()
    init, bind = map(" ".join, array["commands"])
    assert init == (
        "apiclient ephemeral-storage init --ebs-volumes "
        "/dev/disk/ephemeral-ebs/xvdda /dev/disk/ephemeral-ebs/xvddb"
    )
    assert bind == "apiclient ephemeral-storage bind"
    assert array["essential"]


@pytest.mark.parametrize(
    ("family", "sign"),
    [("AL2023", "RAID0"), ("AL2", "--local-disks"), ("Bottlerocket", 'ephemeral-storage",')],
)
def test_only_types_with_local_disks_are_told_to_use_them(family, sign):
    either = a_class(family, instanceStorePolicy="RAID0")
    assert sign in rendered(either, M5D_LARGE)
    assert sign not in rendered(either)


@pytest.mark.parametrize("family", FAMILIES)
def test_labels_that_kubelet_may_not_set_are_left_to_registration(family):
    forbidden = {"node-role.kubernetes.io/ci": "", "node-restriction.kubernetes.io/team": "a"}
    allowed = {"node.kubernetes.io/role": "ci", "karpenter.sh/nodepool": "ci"}
    text = rendered(a_class(family), labels=forbidden | allowed)
    assert [key for key in forbidden | allowed if key in text] == list(allowed)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_order_of_labels_and_taints_makes_no_new_launch_template(family):
    one, two = Taint("a", "NoSchedule"), Taint("b", "NoSchedule")
    first = rendered(a_class(family), labels={"a": "1", "b": "2"}, taints=(one, two))
    assert first == rendered(a_class(family), labels={"b": "2", "a": "1"}, taints=(two, one))


@pytest.mark.parametrize("family", FAMILIES)
def test_hostile_labels_and_tags_never_reach_user_data(family):
    clean = rendered(a_class(family))
    for text in HOSTILE:
        tagged = a_class(family, tags={"team": text, text: "a"})
        assert rendered(tagged, labels={"team": text, text: "a"}) == clean


@pytest.mark.parametrize("text", HOSTILE)
def test_a_hostile_taint_stays_text_or_is_refused(text):
    taints = (Taint(text, "NoSchedule", text),)
    al2023 = rendered(a_class(), taints=taints)
    assert len(parts(al2023)) == 1
    listed = node_config(al2023)["kubelet"]["config"]["registerWithTaints"]
    assert {"key": text, "value": text, "effect": "NoSchedule"} in listed

    settings = toml_settings(rendered(a_class("Bottlerocket"), taints=taints))
    assert list(settings) == ["kubernetes"]
    assert settings["kubernetes"]["node-taints"][text] == [f"{text}:NoSchedule"]

    with pytest.raises(BadUserData, match="cannot pass"):
        rendered(a_class("AL2"), taints=taints)
