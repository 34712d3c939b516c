/* Marks a side module that was built against the guest's own libc and headers; see builder/side.py.
 */
__attribute__((visibility("default"))) const char ortet_own_abi = 1;
