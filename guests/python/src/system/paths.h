/* The working directory, which the guest keeps for itself. */
#ifndef ORTET_PYTHON_PATHS_H
#define ORTET_PYTHON_PATHS_H

/* Enters the home folder, as chdir() would. */
int paths_setup(void);

/* For the few calls in which the host itself follows a relative path, or names the directory. */
void paths_tell_host(void);

#endif
