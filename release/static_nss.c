/* Linked into the static Linux binaries.
 *
 * A static glibc still loads the host's NSS modules (mdns, sss, resolve), which are built for
 * the host's glibc and can crash ours. So look-ups use only the sources that are built in. */
#include <nss.h>

__attribute__((constructor)) static void use_only_built_in_sources(void) {
    __nss_configure_lookup("hosts", "files dns");
    __nss_configure_lookup("passwd", "files");
}
