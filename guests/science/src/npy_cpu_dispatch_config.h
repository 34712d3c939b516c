/* numpy's build generates this file from the CPUs that it dispatches among. There is one here. */
#ifndef ORTET_NPY_CPU_DISPATCH_CONFIG_H
#define ORTET_NPY_CPU_DISPATCH_CONFIG_H

#define NPY_WITH_CPU_BASELINE ""
#define NPY_WITH_CPU_DISPATCH ""
#define NPY_WITH_CPU_BASELINE_N 0
#define NPY_WITH_CPU_DISPATCH_N 0
#define NPY_WITH_CPU_BASELINE_CALL(...)
#define NPY_WITH_CPU_DISPATCH_CALL(...)

#define NPY_CPU_DISPATCH_CURFX(name) name
#define NPY_CPU_DISPATCH_DECLARE(left, ...) left __VA_ARGS__;
#define NPY_CPU_DISPATCH_CALL(left, ...) (left __VA_ARGS__)
#define NPY_CPU_DISPATCH_CALL_ALL(left, ...) (left __VA_ARGS__)
#define NPY_CPU_DISPATCH_INFO() {"baseline()", "baseline()"}

/* "XB" is everything except the baseline. */
#define NPY_CPU_DISPATCH_DECLARE_XB(...)
#define NPY_CPU_DISPATCH_CALL_XB(...) ((void)0)

#endif
