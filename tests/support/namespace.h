/* Mounts and networks that only the test and its children see. */
#pragma once

/**
 * Moves the process into new namespaces, named by CLONE_NEW flags. Call it before any thread
 * starts. Gives false where the system does not allow it.
 */
bool enter_namespaces(int flags);
