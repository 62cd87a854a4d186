"""Training a segmentation model: the cache of prepared scans, crops, augmentation and the loss."""
