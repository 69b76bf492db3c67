#include "cli/launch/scheduler.h"

vh_status scheduler_number(const char *variable, int *out)
{
    const char *text = g_getenv(variable);
    gint64 number = *out;
    if (text && !g_ascii_string_to_signed(text, 10, 0, INT_MAX, &number, NULL))
        return vh_fail(VH_INVALID_ARGUMENT, "%s is '%s', not a whole number", variable, text);
    *out = (int)number;
    return VH_OK;
}

static vh_status read_slurm(scheduled *out)
{
    int job = 0, step = 0, restarts = 0, hosts = 0;
    VH_TRY(scheduler_number("SLURM_PROCID", &out->task));
    VH_TRY(scheduler_number("SLURM_STEP_NUM_TASKS", &out->tasks));
    VH_TRY(scheduler_number("SLURM_STEP_NUM_NODES", &hosts));
    VH_TRY(scheduler_number("SLURM_JOB_ID", &job));
    VH_TRY(scheduler_number("SLURM_STEP_ID", &step));
    VH_TRY(scheduler_number("SLURM_RESTART_COUNT", &restarts));
    out->one_host = hosts == 1;
    g_snprintf(out->job, sizeof out->job, "slurm-%d.%d", job, step);
    g_snprintf(out->run, sizeof out->run, "%s-%d", out->job, restarts);
    return VH_OK;
}

static vh_status read_open_mpi(scheduled *out)
{
    int here = 0;
    VH_TRY(scheduler_number("OMPI_COMM_WORLD_RANK", &out->task));
    VH_TRY(scheduler_number("OMPI_COMM_WORLD_SIZE", &out->tasks));
    VH_TRY(scheduler_number("OMPI_COMM_WORLD_LOCAL_SIZE", &here));
    out->one_host = here == out->tasks;

    /* Version 4's namespace has only 16 bits that vary, but it also gives a job a random text. */
    const char *space = g_getenv("PMIX_NAMESPACE");
    const char *nonce = g_getenv("OMPI_MCA_orte_precondition_transports");
    if (!space)
        return vh_fail(VH_UNSUPPORTED,
                       "mpirun set no PMIX_NAMESPACE; it needs Open MPI 4 or later");
    g_autofree char *both = g_strconcat(space, " ", nonce, NULL);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, both, -1);
    g_snprintf(out->job, sizeof out->job, "mpi-%.16s", digest);
    g_strlcpy(out->run, out->job, sizeof out->run);
    return VH_OK;
}

vh_status scheduler_read(scheduled *out)
{
    *out = (scheduled){0};
    /* Inside an allocation, mpirun's processes also inherit the Slurm variables of its daemons. */
    if (g_getenv("OMPI_COMM_WORLD_SIZE"))
        VH_TRY(read_open_mpi(out));
    else if (g_getenv("SLURM_STEP_NUM_TASKS")) /* Only srun sets this; a batch script lacks it. */
        VH_TRY(read_slurm(out));
    if (out->task >= MAX(out->tasks, 1))
        return vh_fail(VH_INVALID_ARGUMENT, "there is no task %d among %d", out->task, out->tasks);
    return VH_OK;
}
