#include "worker/client/variable/errand.h"

#include "common/tensor.h"
#include "worker/client/link/pending.h"
#include "worker/client/link/turn.h"
#include "worker/client/link/window.h"
#include "worker/client/variable/catalog.h"

/* A replacement is aborted only if its client seemed dead, or another got to the name first. */
#define ATTEMPTS 16

/* With VH_NO_WAIT, VH_ABORTED may be the refusal of an earlier write, which must be reported. */
bool vh_should_replace_again(vh_status status, unsigned flags, int *attempts)
{
    return status == VH_ABORTED && !(flags & VH_NO_WAIT) && ++*attempts < ATTEMPTS;
}

static vh_status run(vh_pending *pending)
{
    const vh_errand *errand = pending->state;
    g_autoptr(vh_variable) made = NULL;
    VH_TRY(errand->run(errand, VH_SHARE, &made));
    if (made)
        pending->variables = vh_variable_list_of(made);
    return VH_OK;
}

static void clear(vh_pending *pending)
{
    const vh_errand *errand = pending->state;
    vh_variable_free((vh_variable *)errand->variable);
    vh_tensor_free((vh_tensor *)errand->value);
    vh_tensor_free((vh_tensor *)errand->ids);
    if (errand->spec)
        vh_variable_free((vh_variable *)errand->spec->layout.beside);
}

static vh_status keep_tensor(const vh_tensor *tensor, unsigned flags, const vh_tensor **out)
{
    if (!tensor)
        return VH_OK;
    if (flags & VH_SHARE)
        return vh_tensor_keep(tensor, (vh_tensor **)out);
    return vh_tensor_from(vh_tensor_dtype(tensor), vh_tensor_shape(tensor), vh_tensor_data(tensor),
                          (vh_tensor **)out);
}

static vh_variable_spec *keep_spec(vh_arena *arena, const vh_variable_spec *spec,
                                   const vh_variable *planned)
{
    vh_variable_spec *kept = vh_arena_copy(arena, spec, sizeof *spec);
    const vh_layout *layout = &spec->layout;
    kept->name = planned->name;
    kept->optimizer = spec->optimizer ? &planned->optimizer : NULL;
    kept->definition = planned->definition;
    kept->layout.beside = vh_variable_ref(layout->beside);
    kept->layout.slices =
        layout->slices && !layout->beside
            ? vh_arena_copy(arena, layout->slices, layout->partitions * sizeof *layout->slices)
            : NULL;
    return kept;
}

static vh_status start(const vh_errand *errand, unsigned flags, vh_pending **out)
{
    static const vh_pending_type type = {VH_ORDER_ERRAND, sizeof(vh_errand), run, clear};
    vh_client *client = errand->variable->client;
    VH_TAKE_TURN_AT_ONCE(client);
    g_autoptr(vh_pending) pending = vh_pending_new(client, &type, 0);
    pending->cost = errand->value ? vh_tensor_bytes(errand->value) : 0;
    VH_TRY(vh_line_make_room(client, pending->cost));
    if (!out)
        VH_TRY(vh_client_take_refusal(client));

    vh_errand *kept = pending->state;
    *kept = (vh_errand){errand->run, vh_variable_ref(errand->variable), .version = errand->version};
    if (errand->spec)
        kept->spec = keep_spec(pending->arena, errand->spec, errand->variable);
    VH_TRY(keep_tensor(errand->value, flags, &kept->value));
    VH_TRY(keep_tensor(errand->ids, flags, &kept->ids));
    vh_line_join(pending);
    if (out)
        *out = g_steal_pointer(&pending);
    return VH_OK;
}

vh_status vh_errand_do(const vh_errand *errand, unsigned flags, vh_pending **out)
{
    if (out || flags & VH_NO_WAIT)
        return start(errand, flags, out);
    g_autoptr(vh_variable) made = NULL;
    return errand->run(errand, flags, &made);
}
