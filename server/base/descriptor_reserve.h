/* Spare file descriptors, so that a found block can be submitted and stored when the process has no other. There is one
 * reserve, because the limit applies to the whole process. Thread-safe. */
#ifndef ASSAY_BASE_DESCRIPTOR_RESERVE_H
#define ASSAY_BASE_DESCRIPTOR_RESERVE_H

#include <stddef.h>

enum { RESERVED_DESCRIPTORS_MAX = 32 };

/* Opens or closes spares to hold `count`, or at most RESERVED_DESCRIPTORS_MAX. The initial size is 0. */
void descriptor_reserve_set_size(size_t count);

/* Closes one spare if no descriptor is free. Call it immediately before opening one. */
void descriptor_reserve_make_available(void);

/* Replaces the closed spares, as far as descriptors are free. Makes no system call if the reserve is full. */
void descriptor_reserve_refill(void);

#endif
