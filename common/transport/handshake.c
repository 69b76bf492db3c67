#include "common/transport/handshake.h"

#include <sodium.h>
#include <string.h>

static_assert(sizeof((vh_control *)0)->proof == crypto_sign_BYTES, "a proof holds a signature");
static_assert(VH_SECRET_BYTES == crypto_auth_KEYBYTES, "a secret is one key");

vh_control vh_control_read(const vh_arrival *arrival)
{
    vh_control control = {VH_CONTROL_INVALID};
    if (arrival->is_control && arrival->message.header.size == sizeof control)
        memcpy(&control, arrival->message.header.data, sizeof control);
    control.transcript.endpoint[sizeof control.transcript.endpoint - 1] = '\0';
    return control;
}

bool vh_control_send(vh_channel *channel, vh_route route, vh_control control)
{
    return vh_channel_send_control(channel, route, &control, sizeof control);
}

static void prove(vh_control *control, const uint8_t *secret)
{
    crypto_auth(control->proof, (const uint8_t *)&control->transcript, sizeof control->transcript,
                secret);
}

static bool is_proof(const uint8_t *proof, const vh_transcript *transcript, const uint8_t *secret)
{
    return crypto_auth_verify(proof, (const uint8_t *)transcript, sizeof *transcript, secret) == 0;
}

vh_control vh_handshake_hello(void)
{
    vh_control hello = {VH_CONTROL_HELLO};
    randombytes_buf(hello.transcript.dialer_nonce, sizeof hello.transcript.dialer_nonce);
    return hello;
}

vh_control vh_handshake_challenge(const vh_key *key, const vh_control *hello, const char *endpoint)
{
    vh_control challenge = {VH_CONTROL_CHALLENGE};
    vh_transcript *transcript = &challenge.transcript;
    memcpy(transcript->dialer_nonce, hello->transcript.dialer_nonce,
           sizeof transcript->dialer_nonce);
    randombytes_buf(transcript->listener_nonce, sizeof transcript->listener_nonce);
    g_strlcpy(transcript->endpoint, endpoint, sizeof transcript->endpoint);
    crypto_sign_detached(challenge.proof, NULL, (const uint8_t *)transcript, sizeof *transcript,
                         key->listener_signature);
    return challenge;
}

vh_control vh_handshake_answer(const vh_key *key, const vh_control *challenge)
{
    vh_control answer = {VH_CONTROL_ANSWER, challenge->transcript};
    prove(&answer, key->read_only ? key->reader_proof : key->writer_proof);
    return answer;
}

bool vh_handshake_check_challenge(const vh_key *key, const vh_control *hello,
                                  const vh_control *challenge)
{
    return challenge->kind == VH_CONTROL_CHALLENGE &&
           memcmp(challenge->transcript.dialer_nonce, hello->transcript.dialer_nonce,
                  sizeof hello->transcript.dialer_nonce) == 0 &&
           crypto_sign_verify_detached(challenge->proof, (const uint8_t *)&challenge->transcript,
                                       sizeof challenge->transcript,
                                       key->reader.listener_signature) == 0;
}

bool vh_handshake_check_answer(const vh_key *key, const vh_control *challenge,
                               const vh_control *answer, bool *read_only)
{
    *read_only = !is_proof(answer->proof, &challenge->transcript, key->writer_proof);
    return answer->kind == VH_CONTROL_ANSWER &&
           (!*read_only || is_proof(answer->proof, &challenge->transcript, key->reader_proof));
}
