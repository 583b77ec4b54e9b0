"""What squeue, sinfo, scancel and scontrol do where no line can be recorded from Slurm."""

import json


def test_an_ended_job_leaves_squeue_after_min_job_age(laptop):
    laptop.write("conf", "MinJobAge=1\nNodeName=n1 CPUs=2\n")
    laptop.write("inside", """
        sbatch -Q -W -o /dev/null --wrap true
        until [ -z "$(squeue -h -t all)" ]; do sleep 0.05; done
        squeue -j 1 || scontrol show job 1 | grep -o 'JobState=[A-Z]*'
        scontrol show config | grep MinJobAge""")
    output = laptop.run("ramify up --virtual-hosts --state state --config conf -- bash inside")
    assert output.lines == ["JobState=COMPLETED", "MinJobAge               = 1 sec"]
    assert ("slurm_load_jobs error: Invalid job id specified: job 1 ended over 1s ago. "
            "'sacct -j 1' shows it") in output.messages


def test_queries_work_in_a_deleted_folder(queue_login):
    assert queue_login.text("""
        id=$(sbatch --parsable -H --wrap true); mkdir gone; cd gone; rmdir ../gone
        squeue -h -j $id -o %t; sinfo -h -p all -o %D
        scancel $id; squeue -h -j $id""") == "PD\n8\n"


def test_a_cluster_that_is_down_is_told_in_slurms_words(laptop):
    output = laptop.run("export RAMIFY_CLUSTER=$PWD/state; squeue || sinfo || scancel 1 || "
                        "scontrol ping", 1)
    assert output.lines == ["Slurmctld(primary) at ramify is DOWN"]
    assert ["Unable to contact slurm controller" in each for each in output.messages] == [True] * 4


def test_reservations_are_shown(queue_login):
    lines = queue_login.text("""
        ramify reserve fix n8 --start now --duration 60 >/dev/null
        scontrol -a show -o reservations fix | grep -oE '(Duration|Nodes|NodeCnt|State)=\\S*'
        scontrol show node n8 | grep -oE '(State|ReservationName)=\\S*'
        sinfo -hT | awk '{print $1, $2, $5, $6}'; sinfo -hl -t resv -p all | xargs
        ramify reserve --delete fix >/dev/null""").splitlines()
    assert lines == ["Duration=01:00:00", "Nodes=n8", "NodeCnt=1", "State=ACTIVE",
                     "State=IDLE+RESERVED", "ReservationName=fix", "fix ACTIVE 01:00:00 n8",
                     "all up 1:00:00 1-infinite no NO all 1 reserved fix n8"]


def test_iterate_repeats_until_its_reader_has_gone(queue_login):
    assert queue_login.text("sinfo -h -i 1 -p all -o %D 2>/dev/null | head -1", 125) == "8\n"


def test_json_holds_any_name_and_prints_only_ascii(queue_login):
    text = queue_login.text("""
        squeue --json -j $(sbatch --parsable -H -J $'a"\\xc2\\x9b\\e|' --wrap true)""")
    assert text.isascii()
    assert json.loads(text)["jobs"][0]["name"] == 'a"\x9b\x1b|'
