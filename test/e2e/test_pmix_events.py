"""PMIx_Notify_event, on which invitations to groups are built."""

from lab.programs import pmix_program


def test_events_reach_other_hosts(local):
    output = local.run("--virtual-hosts 3 -n 4", [pmix_program("pmix_dynamic"), "events"])
    assert len(output.lines) == 4
