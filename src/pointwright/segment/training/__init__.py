"""Training a segmentation model: prepared scans, crops, augmentation and the loss."""
