/*
 * Disk space that a box sets aside. When the disk is full, it is enough to start the box and remove
 * files in it, to look at its changes, and to apply them.
 */
#pragma once

/* Gives the room up if the disk is nearly full, and takes it once there is plenty again. */
void reserve_adjust(int box_fd);
