/* Files that are mapped into memory; see mappings.c. Each function returns 0, or -1 with errno set,
 * and costs nothing while there is no mapping. */
#ifndef ORTET_PYTHON_MAPPINGS_H
#define ORTET_PYTHON_MAPPINGS_H

/* For wherever another process, or the host, may look at a file or have changed it. */
int mappings_sync(void);

/* The same after a wait, where only the changes of others matter. It is quick if there are none. */
void mappings_refresh(void);

/* Before starting a program. From then on, any call on a descriptor may be a signal to it. */
int mappings_publish(void);

/* Before a fork: the same, and gives each anonymous shared mapping a file. */
int mappings_share(void);

/* For a program that computes and makes no calls, as one does that spins on a shared flag. Large
 * mappings are merged less often, so that each call costs about the same. */
void mappings_tick(void);

#endif
