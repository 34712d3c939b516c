/* C++ registers the destructor of each thread_local object here. The one native thread never ends.
 */
int __cxa_thread_atexit(void (*destroy)(void *), void *object, void *library);

int __cxa_thread_atexit(void (*destroy)(void *), void *object, void *library) {
    (void)destroy, (void)object, (void)library;
    return 0;
}
