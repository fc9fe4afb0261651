# Extended Yale B, cropped (Georghiades, Belhumeur and Kriegman 2001; Lee, Ho and Kriegman 2005). People
# are dealt out by their number modulo 3. The frontal light enrols and the others probe.
example: yaleB01/yaleB01_P00A+000E+00.pgm
images: 2414
train: [1, 4, 7, 10, 13, 16, 19, 22, 25, 28, 31, 34, 37]
dev: [2, 5, 8, 11, 17, 20, 23, 26, 29, 32, 35, 38]
eval: [3, 6, 9, 12, 15, 18, 21, 24, 27, 30, 33, 36, 39]
