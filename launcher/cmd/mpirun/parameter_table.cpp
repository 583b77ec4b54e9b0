// The verdict on every parameter that the launchers of Open MPI 4 and 5, MPICH and Intel MPI read.
// Names in lower case are MCA parameters, and those in upper case are variables.

#include <array>

#include "launcher/cmd/mpirun/parameters.h"

namespace ramify::cmd::mpirun {
namespace {

namespace row {

constexpr Parameter gives(std::string_view names, MpirunOption option,
                          std::string_view defaults = "") {
  return {names, Support::works, "", option, "{}", nullptr, defaults};
}
constexpr Parameter turns_on(std::string_view names, MpirunOption option,
                             std::string_view value = "") {
  return {names, Support::works, "", option, value};
}
constexpr Parameter special(std::string_view names, Meaning (*read)(const ParameterValue&),
                            std::string_view text) {
  return {names, Support::works, text, std::nullopt, "", read};
}
constexpr Parameter harmless(std::string_view names, std::string_view why) {
  return {names, Support::ignored, why};
}
constexpr Parameter refuses(std::string_view names, std::string_view why,
                            std::string_view defaults = "") {
  return {names, Support::refused, why, std::nullopt, "", nullptr, defaults};
}

// The first row that matches a name counts, so a family comes after its exceptions.
constexpr auto table = std::to_array<Parameter>({
    // Which files are read, and how.
    {"mca_base_param_files mca_param_files", works,
     "Read these files in place of the user's and the system's"},
    {"prte_param_files", works, "Read these files in place of PRRTE's"},
    {"mca_base_override_param_file prte_override_param_file", works,
     "A file that overrides every other source"},
    {"mca_base_param_file_prefix", works, "As --am"},
    {"mca_base_envar_file_prefix", works, "As --tune"},
    {"mca_base_param_file_path mca_base_param_file_path_force", works,
     "Where the files of --am and --tune are looked for"},
    {"HYDRA_CONFIG_FILE", works, "A file of default options"},

    // The remote shell.
    special("plm_rsh_agent orte_rsh_agent pls_rsh_agent pls_ssh_agent prte_ssh_agent",
            meaning::agent, "As --launcher-exec"),
    gives("HYDRA_LAUNCHER_EXEC HYDRA_BOOTSTRAP_EXEC I_MPI_HYDRA_BOOTSTRAP_EXEC", "launcher-exec"),
    gives("plm_rsh_args", "bootstrap-exec-args"),
    special("HYDRA_LAUNCHER_EXTRA_ARGS I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS",
            meaning::hydra_shell_arguments,
            "As --bootstrap-exec-args, less the --external-launcher that Slurm puts there"),
    gives("HYDRA_LAUNCHER HYDRA_BOOTSTRAP I_MPI_HYDRA_BOOTSTRAP", "launcher"),
    special("plm", meaning::launch_component,
            "If it leaves out the resource manager's component, as --launcher ssh"),
    turns_on("plm_rsh_force_rsh plm_ssh_force_ssh", "launcher", "ssh"),
    special("plm_rsh_disable_qrsh", meaning::disable_qrsh, "Under Grid Engine, as --launcher ssh"),
    turns_on("plm_rsh_no_tree_spawn", "tree-width", flat_tree_width),
    special("I_MPI_HYDRA_BRANCH_COUNT", meaning::branch_count,
            "As --tree-width. With 0, the launcher starts every host"),

    // Hosts.
    gives("orte_default_dash_host", "host", "none"),
    gives("I_MPI_HYDRA_HOSTS_GROUP", "host"),
    gives("orte_default_hostfile", "default-hostfile", "none"),
    gives("HYDRA_HOST_FILE I_MPI_HYDRA_HOST_FILE", "hostfile"),
    special("ras", meaning::allocator,
            "If it leaves out the resource manager's component, the only host is this one"),
    special("orte_allocation_required", meaning::allocation_required,
            "Start nothing outside a job"),
    gives("orte_set_default_slots", "default-slots", "cores"),
    gives("orte_max_vm_size", "max-vm-size", "-1"),
    turns_on("rmaps_base_no_schedule_local", "nolocal"),

    // Mapping, ranking and binding.
    gives("orte_rankfile rmaps_rank_file_path", "rankfile"),
    gives("I_MPI_PERHOST HYDRA_PPN", "ppn"),
    gives("rmaps_base_n_pernode rmaps_ppr_n_pernode", "npernode"),
    turns_on("rmaps_base_pernode rmaps_ppr_pernode", "npernode", "1"),
    gives("rmaps_base_n_persocket rmaps_ppr_n_persocket", "npersocket"),
    gives("rmaps_base_pattern rmaps_ppr_pattern", "ppr"),
    turns_on("rmaps_base_no_oversubscribe", "nooversubscribe"),
    turns_on("rmaps_base_oversubscribe", "oversubscribe"),
    special("rmaps_base_mapping_policy rmaps_base_schedule_policy rmaps_default_mapping_policy "
            "mapby map_by",
            meaning::mapping_policy,
            "As --map-by. Its OVERSUBSCRIBE also holds beside another --map-by"),
    gives("HYDRA_MAPPING", "map-by"),
    turns_on("rmaps_base_bynode", "map-by", "node"),
    turns_on("rmaps_base_byslot rmaps_base_bycore", "map-by", "slot"),
    special("rmaps", meaning::mapper, "With seq, as --map-by seq"),
    gives("rmaps_base_ranking_policy rmaps_default_ranking_policy rankby rank_by", "rank-by"),
    gives("rmaps_base_cpus_per_proc rmaps_base_cpus_per_rank", "cpus-per-proc"),
    gives("hwloc_base_binding_policy hwloc_default_binding_policy bindto bind_to", "bind-to"),
    gives("HYDRA_BINDING", "bind-to"),
    special("I_MPI_PIN_DOMAIN I_MPI_PIN_DOM", meaning::intel_domain,
            "Pin each rank to a unit, a number of CPUs, omp or its mask. With auto, pin nothing"),
    special("I_MPI_PIN_PROCESSOR_LIST I_MPI_PIN_PROCS", meaning::intel_processor_list,
            "Pin each rank to one CPU of a list, of all or of allcores"),
    {"I_MPI_PIN I_MPI_PIN_CELL I_MPI_PIN_ORDER", works,
     "Beside those two, as the keys pin, cell and order of --binding"},
    turns_on("hwloc_base_bind_to_core", "bind-to", "core"),
    turns_on("hwloc_base_bind_to_socket hwloc_base_bind_to_package", "bind-to", "socket"),
    gives("hwloc_base_cpu_list hwloc_base_cpu_set hwloc_base_slot_list hwloc_default_cpu_list",
          "cpu-set"),
    turns_on("hwloc_base_use_hwthreads_as_cpus", "use-hwthread-cpus"),
    special("hwloc_base_mem_alloc_policy hwloc_default_mem_alloc_policy", meaning::memory_policy,
            "With local_only, as --mem-bind local"),
    gives("HYDRA_MEMBIND", "mem-bind"),

    // What the ranks get.
    special("mca_base_env_list", meaning::environment_list, "As -x for each entry"),
    {"mca_base_env_list_delimiter", works, "What separates those entries, in place of ';'"},
    special("HYDRA_ENV", meaning::hydra_environment, "With any value but all, as --genvnone"),
    special("HYDRA_IFACE I_MPI_HYDRA_IFACE", meaning::network_interface,
            "As --iface, unless FI_TCP_IFACE is set"),
    gives("orte_fork_agent odls_base_exec_agent", "exec-agent"),
    gives("ess_base_forward_signals ess_hnp_forward_signals", "forward-signals", "all"),

    // Output and reports.
    gives("output", "output"),
    turns_on("orte_tag_output iof_tag_output", "tag-output"),
    turns_on("orte_timestamp_output iof_timestamp_output", "timestamp-output"),
    turns_on("iof_base_redirect_app_stderr_to_stdout", "merge-stderr-to-stdout"),
    special("ess_base_stream_buffering", meaning::stream_buffering, "As --stream-buffering"),
    gives("display", "display"),
    turns_on("hwloc_base_report_bindings", "report-bindings"),
    turns_on("HYDRA_TOPO_DEBUG", "report-bindings"),
    turns_on("rmaps_base_display_map rmaps_base_display_devel_map rmaps_base_display_diffable_map "
             "rmaps_base_display_topo_with_map",
             "display-map"),
    turns_on("orte_display_alloc orte_display_devel_alloc ras_base_display_alloc "
             "ras_base_display_devel_alloc",
             "display-allocation"),
    turns_on("orte_debug orte_debug_daemons orte_debug_daemons_file", "verbose"),
    turns_on("HYDRA_DEBUG I_MPI_HYDRA_DEBUG", "verbose"),

    // How the step runs and ends.
    gives("rtos runtime_options", "runtime-options"),
    special("orte_abort_on_non_zero_status state_base_error_non_zero_exit",
            meaning::failure_ends_step, "If off, as --allow-nonzero-status"),
    turns_on("orte_allowed_exit_without_sync", "allow-missing-finalize"),
    turns_on("orte_enable_recovery state_base_recoverable", "enable-recovery"),
    turns_on("state_base_notify_errors", "enable-recovery"),
    turns_on("orte_do_not_launch", "do-not-launch"),
    gives("I_MPI_JOB_TIMEOUT I_MPI_MPIEXEC_TIMEOUT", "timeout", "-1"),
    gives("MPIEXEC_TIMEOUT", "timeout", "-1"),
    gives("MPIEXEC_UNIVERSE_SIZE", "usize"),
    gives("orte_startup_timeout", "spawn-timeout"),
    gives("I_MPI_JOB_STARTUP_TIMEOUT", "spawn-timeout", "-1"),
    gives("odls_base_sigkill_timeout", "grace"),

    {"orte_launch_agent", refused,
     "Open MPI's daemon is not started, so only its own name is accepted. Put a wrapper before "
     "the program",
     std::nullopt, "", meaning::daemon},
    refuses("orte_max_restarts state_base_continuous state_base_autorestart "
            "state_base_max_restarts rmaps_resilient_fault_grp_file",
            no_rank_restarts),
    refuses("I_MPI_FAULT_CONTINUE I_MPI_FAULT_NODE_CONTINUE",
            "Intel's own notices of failed ranks are not sent. Use --survive or --restarts"),
    refuses("orte_report_child_jobs_separately",
            "Spawned ranks are part of the step, and their failure is its failure"),
    refuses("I_MPI_JOB_TIMEOUT_SIGNAL I_MPI_JOB_ABORT_SIGNAL MPIEXEC_TIMEOUT_SIGNAL",
            "Ranks are ended by SIGTERM and then SIGKILL. Have the program catch SIGTERM", "9 15"),
    refuses("odls_base_signal_direct_children_only",
            "What a rank has started ends with it. Use 'ramify submit' for what must outlive it"),
    refuses("prte_set_default_slots_override",
            "A host has the slots that are stated. Change them, or use --oversubscribe"),
    refuses("orte_soft_locations", "Ranks run on the hosts that are named. Name only usable ones"),
    {"I_MPI_PIN_PROCESSOR_EXCLUDE_LIST", refused,
     "List the CPUs to use, or run mpiexec under taskset", std::nullopt, "",
     meaning::intel_excluded_processors},
    refuses("I_MPI_PIN_GRAIN I_MPI_PIN_SHIFT I_MPI_PIN_OFFSET",
            "List the CPUs in I_MPI_PIN_PROCESSOR_LIST"),
    refuses("rmaps_rank_file_physical",
            "A rankfile counts cores as hwloc does. Convert the numbers with hwloc-calc"),
    refuses("hwloc_base_topo_file hwloc_base_use_topo_file hwloc_use_topo_file rmaps_base_topology",
            "Each host's topology is discovered. Set HWLOC_XMLFILE to replace it"),
    refuses("ras_simulator_num_nodes ras_base_multiplier ras_testrm_hostfile",
            "Hosts are simulated in another way. Name them, and add '-launcher fork'", "1"),
    refuses("ras_slurm_enable_dyn_alloc ras_slurm_enable_rolling_alloc",
            "mpirun never asks for a job. Run it under salloc"),
    refuses("ras_pbs_smp", "Slots are counted from PBS_NODEFILE. Give a hostfile instead"),
    refuses("prte_set_max_sys_limits", "Ranks get the caller's limits. Set those with ulimit"),
    refuses("orte_xml_output orte_xml_file iof_xml_output",
            "Output is not written as XML. Use --tag-output"),
    refuses("orte_xterm", "Make xterm the program"),
    refuses("orte_report_events orte_server ess_singleton_server I_MPI_HYDRA_NAMESERVER",
            "There is no server for other launchers or tools. Start all the programs in one line, "
            "with ':'"),
    refuses("orte_output_debugger_proctable", "Use 'ramify ps' while the step runs"),
    refuses("I_MPI_GTOOL I_MPI_STATS", "Put the tool before the program"),
    refuses("I_MPI_YARN", "Ramify does not ask YARN for hosts. Give a hostfile"),

    harmless("*_verbose *_priority orte_execute_quiet orte_report_silent_errors "
             "orte_base_help_aggregate orte_report_launch_progress orte_show_resolved_nodenames "
             "orte_map_stddiag_* orte_leave_session_attached orte_progress_thread_debug "
             "prte_silence_shared_fs prte_stacktrace_output prte_signal "
             "prte_suppress_override_warning state_base_show_launch_progress "
             "HYDRA_LAUNCHER_SSH_ENABLE_WARNINGS HYDRA_BSTRAP_SSH_ENABLE_WARNINGS "
             "I_MPI_SILENT_ABORT I_MPI_PRINT_PROT",
             "They concern the other launcher's messages, or rank its components"),
    harmless("oob oob_* rml rml_* routed routed_* grpcomm grpcomm_* regx regx_* prtereachable "
             "prte_if_* prte_static_* prte_dynamic_* prte_disable_* prte_keepalive_* prte_peer_* "
             "prte_sndbuf prte_rcvbuf prte_retry_delay prte_max_recon_attempts prte_max_msg_size "
             "prte_net_private_ipv4 orte_fwd_mpirun_port orte_coll_transports orte_mgmt_transports "
             "HYDRA_PROXY_RETRY_COUNT HYDRA_HOSTNAME_PROPAGATION HYDRA_USE_LOCALHOST "
             "MPIEXEC_PORTRANGE MPIEXEC_PORT_RANGE I_MPI_PORT_RANGE",
             "Agents try every address of a host, and use ssh's own connection if none answers"),
    harmless("plm_rsh_num_concurrent plm_rsh_delay HYDRA_LAUNCHER_SSH_LIMIT* "
             "HYDRA_BSTRAP_SSH_LIMIT*",
             "A login that a busy server drops is tried again. --tree-width bounds how many there "
             "are at once"),
    harmless("orte_tmpdir_base orte_local_tmpdir_base "
             "orte_remote_tmpdir_base orte_top_session_dir "
             "orte_jobfam_session_dir orte_no_session_dirs orte_create_session_dirs "
             "prte_add_pid_to_session_dirname I_MPI_TMPDIR",
             "Each step has a directory of its own, which Ramify removes"),
    harmless("orte_keep_fqdn_hostnames orte_retain_aliases orte_hostname_* orte_node_regex "
             "prte_strip_prefix prte_do_not_resolve",
             "Hosts keep the names that they were given"),
    harmless("plm_slurm_* plm_tm_* plm_lsf_* plm_alps_* plm_pals_* ras_tm_* ras_lsf_* ras_alps_* "
             "ras_gridengine_* ras_slurm_config_file ras_slurm_dyn_allocate_timeout "
             "ras_slurm_use_entire_allocation HYDRA_RMK I_MPI_HYDRA_RMK "
             "I_MPI_JOB_RESPECT_PROCESS_PLACEMENT",
             "Ramify finds the resource manager, and starts its agents on all that the job has"),
    harmless("plm_rsh_assume_same_shell orte_assume_same_shell plm_rsh_pass_environ_mca_params "
             "plm_rsh_pass_libpath plm_rsh_chdir plm_rsh_daemonize_* plm_rsh_disable_llspawn "
             "plm_base_node_regex_threshold ras_base_launch_orted_on_hn orte_daemon_* orte_no_vm "
             "orte_hetero_* orte_stat_history_size orte_enable_instant_on_support "
             "prte_progress_thread_cpus prte_bind_progress_thread_reqd state state_novm_select "
             "state_base_check_fds errmgr ess ess_* orte_ess_* filem filem_* iof iof_output_limit "
             "iof_base_output_limit odls odls_base_cutoff odls_base_max_threads "
             "odls_base_num_threads odls_default_maxfd rtc rtc_hwloc_vmhole schizo schizo_* "
             "personality snapc snapc_* sstore sstore_* hwloc prtebacktrace prtedl prtedl_*",
             "They concern Open MPI's own daemons, which are not started"),
    harmless("HYDRA_LAUNCHER_AUTOFORK HYDRA_TOPOLIB HYDRA_USE_DDD HYDRA_USE_STRACE "
             "HYDRA_USE_VALGRIND HYDRA_USER_PROVIDED_BINDING HYDRA_BSTRAP_* "
             "I_MPI_HYDRA_BOOTSTRAP_AUTOFORK I_MPI_HYDRA_LAUNCH_TYPE I_MPI_HYDRA_PROXY_WAIT "
             "I_MPI_HYDRA_TOPOLIB I_MPI_HYDRA_TREE_LEVEL I_MPI_HYDRA_UNIQUE_PROXIES "
             "I_MPI_HYDRA_UUID I_MPI_MPIRUN I_MPI_PROXY_PROC_COUNT I_MPI_INFO_*",
             "They concern Hydra's own proxies, which are not started"),
    harmless("rmaps_base_inherit rmaps_default_inherit",
             "Spawned ranks take the step's free slots, and may oversubscribe if the step may"),
    harmless("prte_fwd_environment I_MPI_HYDRA_ENV", "All variables are passed on anyway"),
    harmless("orte_timeout_for_stack_trace hwloc_base_mem_bind_failure_action "
             "hwloc_default_mem_bind_failure_action",
             "Ramify bounds its wait for stacks, and reports a binding that fails"),
    harmless("orte_base_user_debugger orte_debugger_* rmaps_dist_device ras_simulator_* "
             "I_MPI_HYDRA_GDB_* I_MPI_GTOOL_ATTACH_ARGS I_MPI_JOB_CHECK_LIBS I_MPI_JOB_TRACE_LIBS",
             "They only adjust another option, which has a verdict of its own"),
    harmless("I_MPI_PIN_*",
             "Intel's launcher sets them for its library, or they refine its default pinning"),
    harmless("I_MPI_OFFLOAD* I_MPI_BIND_* I_MPI_ASYNC_PROGRESS* I_MPI_HBW_POLICY "
             "I_MPI_HBM_POLICY I_MPI_USER_MEM_POLICY I_MPI_INTERNAL_MEM_POLICY I_MPI_RETURN_* "
             "I_MPI_HAS_NUMA_CPU I_MPI_RUNTIME_CHECK_SHM_ENABLED I_MPI_OFI_ZERO_OP_FLAGS "
             "I_MPI_TUNING_BIN I_MPI_DEBUG I_MPI_GPU I_MPI_ROOT",
             "They are left to Intel MPI's library, which gets them unchanged"),
});

}  // namespace row
}  // namespace

std::span<const Parameter> parameter_table() { return row::table; }

}  // namespace ramify::cmd::mpirun
