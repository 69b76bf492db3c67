#include "paramserver/engine/witness.h"

void vh_witness_note(vh_engine *engine, const vh_request *request)
{
    Vh__Stored__Root *root = &engine->root;
    if (request->n_positions == 0 || request->n_positions != root->n_members)
        return;
    if (root->n_witnessed == 0) {
        root->witnessed = g_new0(uint64_t, root->n_members);
        root->n_witnessed = root->n_members;
    }
    for (size_t i = 0; i < root->n_witnessed; i++) {
        if (root->members[i] != root->store && request->positions[i] > root->witnessed[i]) {
            root->witnessed[i] = request->positions[i];
            vh_engine_commit_soon(engine);
        }
    }
}
