"""Pools that AWS has published, unchanged."""

from dunnage_cli.inputs.validation import load
from dunnage_sandbox.manifests import pod

PARTNERS = {
    "karpenter-nodepool.yaml": "nodeclass.yaml",
    "static-nodepool.yaml": "static-nodeclass.yaml",
}
REFUSED = {
    "od-spot.yaml": "no EC2NodeClass named default",
    "windows-2022.yaml": "Windows nodes are not supported",
}
AUTO_MODE = "nodepool-amd64.yaml"
ONLY_SPOT = "min-values-multiple-keys.yaml"  # the full catalog has no spot prices


def test_each_loads_and_gives_a_plan_or_is_refused_for_its_reason(
    shared_data, planned, refused, warned
):
    files = sorted((shared_data / "pools").glob("*/*.yaml"))
    full = shared_data / "catalog-us-east-1.json.gz"
    assert len(files) == 18
    for file in files:
        if file.name in REFUSED:
            assert all(
                REFUSED[file.name] in error for error in refused(None, "-f", file).splitlines()
            )
        elif file.name == AUTO_MODE:
            assert "EKS Auto Mode" in warned(None, "-f", file)
        elif file.name not in PARTNERS.values():
            partner = file.with_name(PARTNERS.get(file.name, file.name))
            [pool] = load([str(file), str(partner)]).config.pools
            small = pod("a", cpu="100m", memory="64Mi", tolerations=[{"operator": "Exists"}])
            catalog = () if file.name == ONLY_SPOT else ("--catalog", full)
            plan = planned([small], "-f", file, "-f", partner, *catalog)
            assert [launch["pool"] for launch in plan["launches"]] == [pool], file
