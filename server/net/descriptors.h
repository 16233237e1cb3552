/* Keeps file descriptors free for submitting and storing a block, however many clients connect.
 *
 * The kernel assigns the lowest free number. No client may keep one of the highest numbers below RLIMIT_NOFILE, so
 * those stay free without any counting. Thread-safe. */
#ifndef ASSAY_NET_DESCRIPTORS_H
#define ASSAY_NET_DESCRIPTORS_H

/* Miners are refused first, so that the dashboard still responds. */
enum client_kind { CLIENT_MINER, CLIENT_HTTP };

void descriptors_raise_limit(void); /* to the hard limit */

/* Returns whether a client of this kind must not keep `fd`. */
bool descriptor_is_reserved(int fd, enum client_kind kind);

#endif
