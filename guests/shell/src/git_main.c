/* git and its helpers share most of their code, so they are one module. */
#include <errno.h>
#include <string.h>

int git_main(int argc, const char **argv);
int remote_curl_main(int argc, const char **argv);
int envsubst_main(int argc, const char **argv);

int cmd_main(int argc, const char **argv) {
    static const char helper[] = "git-remote-http";
    if (strncmp(program_invocation_short_name, helper, sizeof helper - 1) == 0)
        return remote_curl_main(argc, argv);
    if (strcmp(program_invocation_short_name, "git-sh-i18n--envsubst") == 0)
        return envsubst_main(argc, argv);
    return git_main(argc, argv);
}
