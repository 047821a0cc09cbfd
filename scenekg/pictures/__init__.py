"""Camera images of frames, contact sheets and plots of a store's contents."""
